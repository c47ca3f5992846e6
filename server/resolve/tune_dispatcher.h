#pragma once

#include "server/resolve/daemon_tune.h"
#include "server/resolve/verdict_finder.h"

namespace hone::server {

// Returns the order for a tune of the query's problem at its level, with no budget.
DaemonTune::Order OrderFor(const CheckedQuery& query, std::string requested_by);

// A TuneDispatcher orders tunes. It wraps each in a task for the Scheduler, and waits for it or
// leaves it in the background. A task does nothing if another tune has made it needless by the time
// that it begins. After a tune whose verdict is provisional, it orders another for an idle moment.
//
// The caller checks MayMeasure first. Each method that queues a task fails with kResourceExhausted
// if the queue is full. Each that waits fails with kCancelled if its caller leaves.
//
// Thread-safe.
class TuneDispatcher {
 public:
  // Makes the measurer for a query about a whole machine.
  using NewPlacementMeasurer =
      std::function<StatusOr<std::unique_ptr<DeviceMeasurer>>(CheckedQuery, Caller)>;

  // The arguments must outlive it. Its tasks refer to it, so close the scheduler before destroying
  // it. Without `new_placement_measurer`, it must not be asked to tune a placement.
  TuneDispatcher(const Config& config, const VerdictFinder& finder, Scheduler& scheduler,
                 const DaemonTune::Parts& parts, const Event& stopping,
                 NewPlacementMeasurer new_placement_measurer = {})
      : config_(config),
        finder_(finder),
        scheduler_(scheduler),
        parts_(parts),
        stopping_(stopping),
        new_placement_measurer_(std::move(new_placement_measurer)) {}

  // Waits until the query's own key has been tuned with these options. `before` is the exact
  // verdict that the caller found wanting, or null.
  Status TuneKey(const CheckedQuery& query, const TuneOptions& options, bool force,
                 const storage::VerdictPtr& before, const Caller& caller);

  // Waits until a verdict serves the query, and returns it. It joins any tune in the query's
  // bucket.
  StatusOr<Resolution> TuneBucket(const CheckedQuery& query, const Caller& caller);

  // Queues the same tune, and returns at once.
  Status TuneBucketLater(const CheckedQuery& query, const Caller& caller);

  // Queues a tune that runs only if `replaced`, which may be null, is still the key's verdict.
  Status Retune(DaemonTune::Order order, const storage::VerdictPtr& replaced,
                const v1::Device& device, Scheduler::Urgency urgency);

  // Queues a tune for when the device is idle, if the problem's verdict is WorthRetuning.
  void RetuneIfProvisional(const ProblemInstance& instance, const v1::Problem& asked,
                           const v1::Device& device);

  // These make a task for a caller that gives it to the scheduler itself. The first is needless
  // once the query's bucket has a verdict, or with `exact` once its key has.
  Scheduler::Task TaskFor(const CheckedQuery& query, const Caller& caller, bool exact = false,
                          const Budget& budget = {});
  Scheduler::Task TaskFor(const v1::Device& device, DaemonTune::Order order);

 private:
  const Config& config_;
  const VerdictFinder& finder_;
  Scheduler& scheduler_;
  const DaemonTune::Parts& parts_;
  const Event& stopping_;
  const NewPlacementMeasurer new_placement_measurer_;
};

}  // namespace hone::server
