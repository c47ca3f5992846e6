#pragma once

#include "server/live/call_observer.h"
#include "server/serve/calibrator.h"
#include "server/serve/lane_planner.h"
#include "server/serve/lane_runner.h"
#include "server/worker/reused_blocks.h"

namespace hone::server {

// An Executor runs the Execute call's problems. It resolves a problem, has the LanePlanner cut it
// into lanes, and has the LaneRunner run those in the devices' serving workers, which trials never
// share. It reports each run's time to the live profiles.
//
// The caller owns the tensors. They are in shared memory, where the workers read the inputs and
// write the outputs. After an error, the outputs hold nothing of use.
//
// Thread-safe. A call blocks while it waits for a tune, and for its turn on a device.
class Executor {
 public:
  // The arguments must outlive it.
  Executor(const Config& config, const Devices& devices, const QueryChecker& checker,
           Resolver& resolver, LanePlanner& planner, const LaneRunner& runner,
           CallObserver& observer, Counters& counters)
      : config_(config),
        devices_(devices),
        checker_(checker),
        resolver_(resolver),
        planner_(planner),
        runner_(runner),
        observer_(observer),
        counters_(counters) {}

  // Allocates the shared memory for a query's outputs, and for its inputs that are not resident.
  // Its address may go to the caller only if it is `for_caller`.
  StatusOr<SharedTensors> NewTensors(const CheckedQuery& query, const ResidentInputs& residents,
                                     bool for_caller = false);

  // Runs the execution, and returns the answer that it ran. It fails as Resolver::Resolve does, or
  // with kResourceExhausted if the device has too little memory.
  //
  // A resident input that the memory limit has no room for is taken in pieces, if its family can
  // join their results. With `insist`, so is one that finds too little memory free.
  StatusOr<v1::Answer> Execute(const Execution& execution, const Caller& caller, bool insist);

 private:
  StatusOr<v1::Answer> RunWhole(const Execution& execution, const Caller& caller);
  StatusOr<v1::Answer> RunLanes(const Execution& execution, std::span<const Lane> lanes,
                                std::optional<v1::Answer> placement);
  StatusOr<v1::Answer> RunInPieces(const Execution& whole, const Joining::Pieces& pieces,
                                   int64_t units_each, const Caller& caller);
  StatusOr<v1::Answer> RunAdaptively(const Execution& execution, const Caller& caller);

  const Config& config_;
  const Devices& devices_;
  const QueryChecker& checker_;
  Resolver& resolver_;
  LanePlanner& planner_;
  const LaneRunner& runner_;
  CallObserver& observer_;
  Counters& counters_;
  Calibrator calibrator_;
  ReusedBlocks blocks_;
};

}  // namespace hone::server
