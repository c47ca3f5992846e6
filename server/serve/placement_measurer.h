#pragma once

#include <set>

#include "server/serve/courier.h"
#include "server/serve/lane_planner.h"

namespace hone {

// Times placements from end to end, by executing them on made-up data. Each must give what the
// first GPU gives, whose own winner has passed the family's reference.
class PlacementMeasurer final : public DeviceMeasurer {
 public:
  // All that these refer to must outlive it. The question is about a machine.
  static StatusOr<std::unique_ptr<DeviceMeasurer>> Open(Question question, Caller caller,
                                                        int64_t max_bytes, LanePlanner& planner,
                                                        const Courier& courier,
                                                        const Machinery& machinery);
  ~PlacementMeasurer() override { courier_.EndTrials(); }

  void Prepare(std::span<const v1::Strategy>) override {}
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override;

 private:
  PlacementMeasurer(Question question, Caller caller, SharedTensors tensors, LanePlanner& planner,
                    const Courier& courier, const Machinery& machinery);

  Status Learn();
  Status Verify(const v1::Strategy& placement);
  StatusOr<double> RunAfreshUs(const v1::Strategy& placement);
  StatusOr<double> RunUs(const v1::Strategy& placement, const SharedTensors& tensors);
  std::span<const std::span<char>> outputs() const;

  const Question question_;
  const Caller caller_;
  const worker::Check check_;
  const SharedTensors tensors_;
  LanePlanner& planner_;
  const Courier& courier_;
  std::vector<std::string> expected_;  // By output.
  std::set<std::string> verified_;
};

}  // namespace hone
