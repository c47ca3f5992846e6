#pragma once

#include <map>

#include "server/access/caller.h"
#include "server/artifacts/artifact_sync.h"

namespace hone::server {

// Hands artifacts to their owners, and has each made by one caller while the others wait, on all
// of a fleet's nodes. Thread-safe.
class ArtifactCache {
 public:
  // All that these refer to must outlive it.
  ArtifactCache(const Config& config, const storage::Store& store, const Log& log)
      : local_(store, config.max_cache_mib << 20), sync_(config, local_, log) {}

  // As service.proto describes them. `reply` returns false once the caller has left.
  using Reply = std::function<bool(const v1::ObtainResponse&)>;
  using TakeLease =
      std::function<StatusOr<std::shared_ptr<void>>(const std::string&)>;  // As Fleet's.
  Status Obtain(const v1::ObtainRequest& request, const Caller& caller, const TakeLease& take_lease,
                const Reply& reply);
  Status Deposit(const v1::Artifact& artifact, const Content& content);

  LocalArtifacts& local() { return local_; }
  ArtifactSync& sync() { return sync_; }

 private:
  class Claim;

  std::optional<v1::Artifact> FindHereOrInFleet(const std::string& id);
  Status Send(const v1::Artifact& artifact, bool with_content, const Reply& reply);

  LocalArtifacts local_;
  ArtifactSync sync_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::map<std::string, Claim*> claims_;  // By the artifact's id. Guarded by mutex_.
};

}  // namespace hone::server
