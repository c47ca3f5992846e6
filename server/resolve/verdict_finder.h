#pragma once

#include <optional>

#include "server/fleet/fleet.h"
#include "server/resolve/query.h"
#include "server/resolve/resolution.h"
#include "server/verdicts/catalog.h"
#include "server/verdicts/inherited_verdicts.h"
#include "server/worker/compute_resources.h"

namespace hone::server {

// Whether the verdict exists, and is a pin or a complete one of at least that level.
bool Covers(const storage::VerdictPtr& verdict, v1::Level level);

// Whether the verdict was measured on a busy device, and another tune may still do better.
bool WorthRetuning(const v1::Verdict& verdict);

// A VerdictFinder finds the stored verdict that answers a query, and guesses where there is none.
// It never measures, and it ignores what the query's job holds.
//
// Only FindInFleet and Suffices wait for the fleet. The other methods wait for no tune, device or
// network.
//
// Thread-safe.
class VerdictFinder {
 public:
  // The arguments must outlive it.
  VerdictFinder(const storage::Store& store, const Catalog& catalog,
                const InheritedVerdicts& inherited, Fleet& fleet, const ComputeResources& resources)
      : store_(store),
        catalog_(catalog),
        inherited_(inherited),
        fleet_(fleet),
        resources_(resources) {}

  // Returns the verdict for exactly this problem, which is its key's or one from before an upgrade.
  // Returns null if there is none.
  storage::VerdictPtr Exact(const ProblemInstance& instance) const;

  // Returns the exact verdict, or else the nearest of the bucket that the caller can launch, or
  // else a stale one if the query accepts that.
  std::optional<Resolution> Find(const CheckedQuery& query) const;

  // Fetches the key's verdict from the fleet, and then does what Find does. Returns nothing if
  // there is no fleet, or it does not answer.
  std::optional<Resolution> FindInFleet(const CheckedQuery& query) const;

  // Returns the answer from what Find gives, or fails with kNotFound. Its plan's modules are not
  // compiled, and it counts as no request.
  StatusOr<v1::Answer> Peek(const CheckedQuery& query) const;

  // Whether a tune would add nothing to the exact verdict. If it would, this asks the fleet first.
  bool Suffices(const CheckedQuery& query) const;

  // Returns a prediction that needs no compiler, or else the default.
  Resolution Guess(const CheckedQuery& query) const;

 private:
  bool SufficesHere(const CheckedQuery& query) const;

  const storage::Store& store_;
  const Catalog& catalog_;
  const InheritedVerdicts& inherited_;
  Fleet& fleet_;
  const ComputeResources& resources_;
};

}  // namespace hone::server
