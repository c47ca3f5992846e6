#pragma once

#include "hone/v1/route.pb.h"
#include "server/resolve/resolver.h"

namespace hone {

// Advises programs that route a library's calls. It has a call tuned when that pays, then has the
// winner meet the library's own kernel, and gives all ranks of a job the outcome at the same point.
// Thread-safe.
class RouteAdvisor {
 public:
  // The resolver must outlive it, and be closed before it ends.
  explicit RouteAdvisor(Resolver& resolver) : resolver_(resolver) {}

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
  Status Queue(const v1::RouteRequest& request, const std::vector<CheckedQuery>& problems,
               const std::vector<const CheckedQuery*>& untuned, const Caller& caller);
  Status Enqueue(Scheduler::Task task, bool any_in_bucket);

  Resolver& resolver_;
  std::mutex mutex_;
  LruCache<Failure> failures_{4096};  // Of tasks, by bucket or else by key. Guarded by mutex_.
};

}  // namespace hone
