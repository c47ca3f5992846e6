#pragma once

#include <set>

#include "server/serve/lane_planner.h"
#include "server/serve/lane_runner.h"

namespace hone::server {

// Times placements from end to end, by executing them on made-up data. Each must give what the
// first GPU gives, whose own winner has passed the family's reference.
class PlacementMeasurer final : public DeviceMeasurer {
 public:
  // All that these refer to must outlive it. The query is about a machine.
  static StatusOr<std::unique_ptr<DeviceMeasurer>> Open(CheckedQuery query, Caller caller,
                                                        int64_t max_bytes, LanePlanner& planner,
                                                        const LaneRunner& runner,
                                                        const ComputeResources& resources);
  ~PlacementMeasurer() override { runner_.EndTrials(); }

  void Prepare(std::span<const v1::Strategy>) override {}
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override;

 private:
  PlacementMeasurer(CheckedQuery query, Caller caller, SharedTensors tensors, LanePlanner& planner,
                    const LaneRunner& runner, const ComputeResources& resources);

  Status Learn();
  Status Verify(const v1::Strategy& placement);
  StatusOr<double> RunAfreshUs(const v1::Strategy& placement);
  StatusOr<double> RunUs(const v1::Strategy& placement, const SharedTensors& tensors);
  std::span<const std::span<char>> outputs() const;

  const CheckedQuery query_;
  const Caller caller_;
  const worker::Check check_;
  const SharedTensors tensors_;
  LanePlanner& planner_;
  const LaneRunner& runner_;
  std::vector<std::string> expected_;  // By output.
  std::set<std::string> verified_;
};

}  // namespace hone::server
