#pragma once

#include <map>

#include "server/artifacts/depot.h"
#include "server/schedule/flight.h"

namespace hone {

// Hands artifacts to their owners, and has each made by one caller while the others wait, on all
// of a fleet's nodes. Thread-safe.
class Exchange {
 public:
  // All that these refer to must outlive it.
  Exchange(const Config& config, const Store& store, const Log& log)
      : stock_(store, config.max_cache_mib << 20), depot_(config, stock_, log) {}

  // As service.proto describes them. `reply` returns false once the caller has left.
  using Reply = std::function<bool(const v1::ObtainResponse&)>;
  using TakeLease =
      std::function<StatusOr<std::shared_ptr<void>>(const std::string&)>;  // As Fleet's.
  Status Obtain(const v1::ObtainRequest& request, const Caller& caller, const TakeLease& take_lease,
                const Reply& reply);
  Status Deposit(const v1::Artifact& artifact, const Content& content);

  Stock& stock() { return stock_; }
  Depot& depot() { return depot_; }

 private:
  class Claim;

  std::optional<v1::Artifact> FindHereOrInFleet(const std::string& id);
  Status Send(const v1::Artifact& artifact, bool with_content, const Reply& reply);

  Stock stock_;
  Depot depot_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::map<std::string, Claim*> claims_;  // By the artifact's id. Guarded by mutex_.
};

}  // namespace hone
