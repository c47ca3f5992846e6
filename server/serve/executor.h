#pragma once

#include "server/live/call_observer.h"
#include "server/serve/lane_planner.h"
#include "server/serve/lane_runner.h"
#include "tuning/live/calibration.h"

namespace hone {

// Resolves executions and runs them in their devices' serving workers, which trials never share.
// Thread-safe.
class Executor {
 public:
  // All that these refer to must outlive it.
  Executor(const Config& config, Resolver& resolver, CallObserver& observer,
           const ComputeResources& resources, const Residents& residents, Counters& counters)
      : config_(config),
        resolver_(resolver),
        observer_(observer),
        resources_(resources),
        counters_(counters),
        planner_(config, resolver, resources),
        runner_(config, resources, residents) {}

  // Room for an execution's data.
  StatusOr<SharedTensors> NewTensors(const CheckedQuery& query,
                                     const ResidentInputs& residents) const;

  // A resident input that the memory limit has no room for is taken in pieces, if its family can
  // join their results. With `insist`, so is one that finds too little memory free.
  StatusOr<v1::Answer> Execute(const Execution& execution, const Caller& caller, bool insist);

  // For a tune on a machine.
  StatusOr<std::unique_ptr<DeviceMeasurer>> NewMeasurer(CheckedQuery query, Caller caller);

  void ForgetDropped() const { runner_.ForgetDropped(); }

 private:
  struct Calibrated {
    Calibration calibration;
    int calls_left;
  };

  StatusOr<v1::Answer> RunWhole(const Execution& execution, const Caller& caller);
  StatusOr<v1::Answer> RunLanes(const Execution& execution, std::span<const Lane> lanes,
                                std::optional<v1::Answer> placement);
  StatusOr<v1::Answer> RunInPieces(const Execution& whole, const Caller& caller, int64_t rows_each);
  StatusOr<v1::Answer> RunAdaptively(const Execution& execution, const Caller& caller);
  StatusOr<v1::Answer> RunIn(v1::Precision precision, const Execution& execution,
                             const Caller& caller);

  const Config& config_;
  Resolver& resolver_;
  CallObserver& observer_;
  const ComputeResources& resources_;
  Counters& counters_;
  LanePlanner planner_;
  const LaneRunner runner_;
  std::mutex mutex_;
  LruCache<Calibrated> calibrated_{4096};  // By key, bound and the data's scale. Guarded by mutex_.
};

}  // namespace hone
