#pragma once

#include "hone/v1/route.pb.h"
#include "server/resolve/jobs.h"
#include "server/resolve/query_checker.h"
#include "server/resolve/tune_dispatcher.h"

namespace hone::server {

// Advises programs that route a library's calls. It has a call tuned when that pays, then has the
// winner meet the library's own kernel, and gives all ranks of a job the outcome at the same point.
// Thread-safe.
class RouteAdvisor {
 public:
  // The arguments must outlive it. Its tasks refer to it, so close the scheduler before destroying
  // it.
  RouteAdvisor(const QueryChecker& checker, const VerdictFinder& finder, Jobs& jobs,
               TuneDispatcher& dispatcher, Scheduler& scheduler, const ComputeResources& resources,
               Statistics& statistics)
      : checker_(checker),
        finder_(finder),
        jobs_(jobs),
        dispatcher_(dispatcher),
        scheduler_(scheduler),
        resources_(resources),
        statistics_(statistics) {}

  // As service.proto describes them.
  StatusOr<v1::RouteResponse> Route(const v1::RouteRequest& request, const Caller& caller);
  Status MakeRoom(const v1::DeviceSelector& selector);

 private:
  struct Failure {
    Status status;
    Clock::time_point until;
  };

  v1::RouteResponse Advise(const v1::RouteRequest& request, const CheckedQuery& contest,
                           const std::vector<CheckedQuery>& problems, const Caller& caller);
  StatusOr<v1::Answer> Tuned(const CheckedQuery& problem, bool exact) const;
  Status OrderTunes(const v1::RouteRequest& request, const std::vector<CheckedQuery>& problems,
                    const std::vector<const CheckedQuery*>& untuned, const Caller& caller);
  Status Enqueue(Scheduler::Task task, bool any_in_bucket);

  const QueryChecker& checker_;
  const VerdictFinder& finder_;
  Jobs& jobs_;
  TuneDispatcher& dispatcher_;
  Scheduler& scheduler_;
  const ComputeResources& resources_;
  Statistics& statistics_;
  std::mutex mutex_;
  LruCache<Failure> failures_{4096};  // Of tasks, by bucket or else by key. Guarded by mutex_.
};

}  // namespace hone::server
