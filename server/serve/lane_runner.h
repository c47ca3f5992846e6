#pragma once

#include "server/serve/execution.h"
#include "server/worker/compute_resources.h"

namespace hone::server {

// Runs lanes in their devices' workers, and gives those the resident tensors that they lack.
// Thread-safe.
class LaneRunner {
 public:
  struct Outcome {
    std::vector<worker::Reply> replies;  // By lane.
    Seconds took;                        // Without the wait for the devices.
  };

  // All that these refer to must outlive it.
  LaneRunner(const Config& config, const ComputeResources& resources, const Residents& residents)
      : config_(config), resources_(resources), residents_(residents) {}

  // All lanes run at once. A trial's run in the measuring workers, and others in the serving ones.
  StatusOr<Outcome> Run(const Execution& execution, std::span<const Lane> lanes, bool trial) const;

  // Has the workers free their copies of tensors that are no longer resident.
  void ForgetDropped() const;

  // Has the measuring workers free what trials have left.
  void EndTrials() const;

 private:
  worker::Request RequestFor(const std::string& device, const FamilyCode& code) const;
  StatusOr<worker::Reply> RunLane(const Execution& execution, const Lane& lane, bool trial) const;
  Status Supply(const Execution& execution, const Lane& lane) const;
  void BorrowFromPeer(const std::string& device, const worker::Run::Held& part) const;

  const Config& config_;
  const ComputeResources& resources_;
  const Residents& residents_;
};

}  // namespace hone::server
