#pragma once

#include "server/live/profiles.h"
#include "server/resolve/resolver.h"
#include "tuning/live/explorer.h"

namespace hone {

// Run-once tuning: one Explorer for each key, which all its callers share. Thread-safe.
class Explorations {
 public:
  // Both must outlive it.
  Explorations(Resolver& resolver, Profiles& profiles)
      : resolver_(resolver), parts_(resolver.parts()), profiles_(profiles) {}

  // As service.proto describes it.
  StatusOr<v1::ExploreResponse> Explore(const v1::ExploreRequest& request, const Caller& caller);

 private:
  struct Exploration {
    Explorer explorer;
    VerdictPtr stored;  // It ends if anything else changes the key's verdict.
  };
  using Strategies = std::vector<v1::Strategy>;

  StatusOr<bool> Observe(const CheckedQuery& query, const v1::ExploreRequest& request,
                         const Strategies& strategies);
  StatusOr<v1::Offer> OfferOf(const v1::ExploreRequest& request) const;
  size_t FirstGuess(const CheckedQuery& query, const v1::ExploreRequest& request,
                    const Strategies& strategies) const;
  void SaveIfNew(const CheckedQuery& query, const Caller& caller, const Strategies& strategies,
                 Exploration& exploration) const;

  Resolver& resolver_;
  const DaemonTune::Parts& parts_;
  Profiles& profiles_;
  std::mutex mutex_;  // Guards the rest, and each Exploration.
  LruCache<std::shared_ptr<Exploration>> explorations_{1 << 17};  // Costs are strategies.
};

}  // namespace hone
