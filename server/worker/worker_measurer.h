#pragma once

#include <cmath>
#include <set>

#include "server/worker/device_measurer.h"

namespace hone::server {

// Measures the ceilings of the CPU or a card, busy or not, and gives them to `resources.devices`.
// It opens no problem. Its worker goes back to the pool with no memory allocated. Thread-safe.
Status SurveyDevice(const std::string& device, const v1::Environment& environment,
                    const ComputeResources& resources);

// Measures in a disposable worker. After a candidate has crashed, hung or written where it must
// not, the worker is replaced, and only that candidate fails. If the reference is lost, the tune
// fails.
class WorkerMeasurer final : public DeviceMeasurer {
 public:
  // `instance` must outlive this.
  WorkerMeasurer(const ProblemInstance& instance, std::string device,
                 const ComputeResources& resources);
  ~WorkerMeasurer() override;

  void Prepare(std::span<const v1::Strategy> strategies) override;
  bool IsReady(const v1::Strategy& strategy) const override;
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override;
  double LimitUs() const override;

  // Why it can measure nothing.
  const Status& trouble() const { return reference_.trouble; }

 private:
  using Trials = std::vector<v1::Trial*>;

  Status VerifyAndTime(const Trials& trials, const Round& round);
  Status Open();
  Status OpenWithReference();
  Status CallReference(const worker::Request& request, Seconds deadline);
  Status TakeWorker();
  Status Verify(const v1::Strategy& strategy);
  Status Time(const Trials& trials, const Round& round);
  Status Watch();
  Status Blame(v1::Trial& trial, const Status& status);
  Status GoOnAfter(const Status& signal);
  StatusOr<worker::Reply> Call(const worker::Request& request, Seconds deadline);
  void Discard();
  bool wants_energy() const { return instance_.key().objective() != v1::OBJECTIVE_TIME; }
  bool on_gpu() const { return instance_.environment().kind() == v1::DEVICE_KIND_GPU; }

  bool compiles() const { return on_gpu() || instance_.code().submission; }
  std::string role() const { return RoleFor(instance_.code(), MeasuringRole(device())); }

  const ProblemInstance& instance_;
  Reference reference_;
  const ModuleCache::Target target_;

  std::unique_ptr<Worker> worker_;     // If there is one, it has opened the problem.
  std::set<std::string> verified_;     // In that worker.
  std::set<std::string> interrupted_;  // Ended once already by what may not be their fault.
  int signals_ = 0;                    // How often a worker was told to end.
  bool checked_ = true;                // As the round asks.
  Seconds set_up_by_{};  // When the round's time for the reference ends, from the clock's epoch.
  double last_sample_us_ = INFINITY;  // The shortest of the last pass.
  Clock::time_point watched_;
  bool disturbed_ = false;    // Once it is, it stays so, and is watched no more.
  bool surveyed_ = false;     // Whether it has tried to.
  Seconds reference_time_{};  // At least what a Verify may spend on running the reference again.
};

}  // namespace hone::server
