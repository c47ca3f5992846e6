#pragma once

#include "config/config.h"
#include "server/access/user.h"
#include "server/artifacts/artifact_cache.h"
#include "server/verdicts/inherited_verdicts.h"
#include "server/verdicts/pin_file.h"

namespace hone::server {

// Lists, pins, forgets, exports and imports verdicts, and adopts those of the fleet. Thread-safe.
class VerdictAdmin {
 public:
  // All that these refer to must outlive it.
  VerdictAdmin(const Config& config, storage::Store& store, const InheritedVerdicts& inherited,
               ArtifactCache& artifact_cache);

  // Takes in what other daemons of the store have pinned. Call it at the start, and now and then.
  Status FollowPins() { return pins_.Follow(); }

  // The keys of those that the user can see, oldest first. An empty operation means all.
  using Filter = std::function<bool(const v1::Verdict& head)>;
  std::vector<std::string> List(const User& user, const std::string& operation,
                                const Filter& is_wanted = {}) const;

  // As service.proto describes them.
  StatusOr<v1::PinResponse> Pin(const std::string& key, const std::string& strategy,
                                const std::string& by);
  StatusOr<v1::UnpinResponse> Unpin(const std::string& key);
  StatusOr<v1::ForgetResponse> Forget(const std::string& key);
  Status Export(const v1::ExportRequest& request, const User& user, const Sink& sink);
  StatusOr<v1::ImportResponse> Import(std::string_view bundle);

  // Whether Adopt would take a verdict of this precedence.
  bool Wants(const std::string& key, const std::string& precedence) const;

  // Takes a verdict from the fleet, if it prevails over the store's. Returns whether it did. In a
  // frozen daemon it replaces none that answers. For the fleet's thread only.
  bool Adopt(Parcel parcel);

 private:
  using Edit = std::function<StatusOr<v1::Verdict>(v1::Verdict)>;

  template <typename Response>
  StatusOr<Response> Revise(const std::string& key, const Edit& edit);
  bool Take(const storage::VerdictPtr& expected, Parcel parcel);
  bool IsInUse(const storage::VerdictPtr& verdict) const;
  Status WriteBundle(const std::vector<std::string>& keys,
                     const std::vector<v1::Artifact>& artifacts, const Sink& sink);

  const Config& config_;
  storage::Store& store_;
  const InheritedVerdicts& inherited_;
  ArtifactCache& artifact_cache_;
  PinFile pins_;
  std::unordered_map<std::string, int64_t> adopted_;  // Record::used as it came, if frozen.
  std::atomic<size_t> unflushed_ = 0;                 // Trials and modules.
};

}  // namespace hone::server
