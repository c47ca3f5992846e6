#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "base/fork_safe_mutex.h"
#include "base/lru_cache.h"
#include "client/cpp/call.h"
#include "client/cpp/plans/plan.h"

namespace hone::internal {

// A PlanCache keeps a client's plans, by CUDA context, call and options. It has two threads, each
// started when it is first needed. One fetches plans for callers that do not wait. The other
// watches the daemon for new verdicts, and has the plans that they outdate replaced.
//
// Thread-safe.
class PlanCache {
 public:
  // `connection` must outlive it, and `profiler` must last until Close.
  PlanCache(const Connection& connection, Profiler& profiler, size_t max_plans)
      : connection_(connection), profiler_(profiler), plans_(max_plans) {}
  ~PlanCache() { Close(); }

  // Ends its threads. No other call may follow.
  void Close();

  // As Client's methods of these names.
  PlanPtr Find(const Call& call, const ResolveOptions& options);
  StatusOr<PlanPtr> Resolve(const Call& call, const ResolveOptions& options);
  StatusOr<PlanPtr> TryResolve(const Call& call, const ResolveOptions& options);

  // Asks the daemon for a plan and loads it, but does not keep it.
  StatusOr<PlanPtr> Fetch(const v1::Problem& problem, const ResolveOptions& options) const;

  // Makes this the call's plan, and marks any earlier one as superseded.
  Status Put(const Call& call, const ResolveOptions& options, PlanPtr plan);

  // Call it after an operation has been defined. It drops the failures that are kept, and also the
  // operation's plans if the definition has `changed`.
  void NoteDefinition(const std::string& operation, bool changed);

  // Drops all plans, and marks them as superseded.
  void Clear();

 private:
  // A guess that stands in for a winner, or a failure, is good only until `until`.
  struct Kept {
    StatusOr<PlanPtr> plan;
    std::optional<Clock::time_point> until;
  };
  struct QueuedFetch {
    std::string key;
    Plan::Origin origin;
    PlanPtr replaces = {};
  };

  // What a forked child must leave alone.
  struct Threads {
    std::condition_variable_any queued;
    std::jthread fetcher;
    std::jthread watcher;
  };

  static uint64_t NewEdition();
  StatusOr<PlanPtr> Keep(std::string_view key, StatusOr<PlanPtr> fetched, v1::OnMiss on_miss);
  void QueueFetch(QueuedFetch fetch);  // Needs mutex_, as the next two do.
  void ReplaceIfOutdated(const std::string& key, const PlanPtr& plan, int64_t announced);
  void CatchUp(const std::string& key, const PlanPtr& plan);
  void RunFetches(const std::stop_token& stop);
  void Replace(const QueuedFetch& fetch, const PlanPtr& plan);
  void WatchVerdicts(const std::stop_token& stop);

  const Connection& connection_;
  Profiler& profiler_;
  const kernels::Loader loader_;

  // Names the content of plans_, among all clients. Written under mutex_, and read without it.
  std::atomic<uint64_t> edition_ = NewEdition();
  ForkSafeMutex mutex_;  // Guards the rest.
  LruCache<Kept> plans_;
  LruCache<int64_t> announced_{4096};  // The latest revisions that Watch has named, by key.
  std::deque<QueuedFetch> queue_;
  bool closing_ = false;
  std::unique_ptr<Threads> threads_ = std::make_unique<Threads>();
};

}  // namespace hone::internal
