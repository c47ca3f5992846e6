#pragma once

#include "server/live/profiles.h"
#include "server/resolve/daemon_tune.h"
#include "server/resolve/jobs.h"
#include "server/resolve/query_checker.h"
#include "server/resolve/verdict_finder.h"
#include "tuning/live/explorer.h"

namespace hone::server {

// Run-once tuning: one Explorer for each key, which all its callers share. Thread-safe.
class Explorations {
 public:
  // The arguments must outlive it.
  Explorations(const QueryChecker& checker, const VerdictFinder& finder, Jobs& jobs,
               const DaemonTune::Parts& parts, Profiles& profiles)
      : checker_(checker), finder_(finder), jobs_(jobs), parts_(parts), profiles_(profiles) {}

  // As service.proto describes it.
  StatusOr<v1::ExploreResponse> Explore(const v1::ExploreRequest& request, const Caller& caller);

 private:
  struct Exploration {
    Explorer explorer;
    storage::VerdictPtr stored;  // It ends if anything else changes the key's verdict.
  };
  using Strategies = std::vector<v1::Strategy>;

  StatusOr<bool> Observe(const CheckedQuery& query, const v1::ExploreRequest& request,
                         const Strategies& strategies);
  StatusOr<v1::Offer> OfferOf(const v1::ExploreRequest& request) const;
  size_t FirstGuess(const CheckedQuery& query, const v1::ExploreRequest& request,
                    const Strategies& strategies) const;
  void SaveIfNew(const CheckedQuery& query, const Caller& caller, const Strategies& strategies,
                 Exploration& exploration) const;

  const QueryChecker& checker_;
  const VerdictFinder& finder_;
  Jobs& jobs_;
  const DaemonTune::Parts& parts_;
  Profiles& profiles_;
  std::mutex mutex_;  // Guards the rest, and each Exploration.
  LruCache<std::shared_ptr<Exploration>> explorations_{1 << 17};  // Costs are strategies.
};

}  // namespace hone::server
