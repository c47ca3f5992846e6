#pragma once

#include <optional>

#include "server/resolve/check_results.h"
#include "server/resolve/query.h"
#include "server/resolve/resolution.h"
#include "server/schedule/scheduler.h"
#include "server/stats/counters.h"
#include "server/worker/compute_resources.h"

namespace hone::server {

// BorrowedVerdicts decides whether a verdict that was measured for another key may answer a query.
// Two kinds must first pass a check on the query's own problem: a verdict from before an upgrade,
// and a submitted kernel's winner at other sizes. A check is one run in a measuring worker, which
// takes its turn in the Scheduler. Its result is stored, so it is made once.
//
// Both methods accept any resolution, and return at once if it needs no check. While they wait,
// they fail with kCancelled if the caller leaves.
//
// Thread-safe.
class BorrowedVerdicts {
 public:
  // The arguments must outlive it. Its tasks refer to it, so close the scheduler before destroying
  // it.
  BorrowedVerdicts(CheckResults& checks, Scheduler& scheduler, const ComputeResources& resources,
                   Counters& counters)
      : checks_(checks), scheduler_(scheduler), resources_(resources), counters_(counters) {}

  // Waits for the check of a verdict from before an upgrade. Fails with kFailedPrecondition if its
  // winner no longer passes.
  Status CheckInherited(const CheckedQuery& query, const Resolution& resolution,
                        const Caller& caller);

  // Returns why a submitted kernel's winner must not run at the query's sizes, or nothing if it
  // may. `on_miss` says whether to wait for a missing check, to queue it, or to do neither.
  StatusOr<std::optional<std::string>> WhyNotAtTheseSizes(const CheckedQuery& query,
                                                          const Resolution& resolution,
                                                          v1::OnMiss on_miss, const Caller& caller);

 private:
  Scheduler::Task CheckFor(const CheckedQuery& query, const v1::Strategy& strategy,
                           const Caller& caller);

  CheckResults& checks_;
  Scheduler& scheduler_;
  const ComputeResources& resources_;
  Counters& counters_;
};

}  // namespace hone::server
