#pragma once

#include <set>

#include "server/devices/devices.h"
#include "server/worker/module_cache.h"
#include "tuning/measurer.h"
#include "tuning/registry.h"

namespace hone {

// What tunes and Execute run on. Each part outlives those who are given it.
struct Machinery {
  WorkerPool& workers;
  ModuleCache& modules;
  Devices& devices;
  Seconds trial_timeout;

  // A request for a worker of this device, with its memory rules.
  worker::Request RequestFor(const std::string& device) const;
};

// Measures in a disposable worker. After a candidate has crashed, hung or written where it must
// not, the worker is replaced, and only that candidate fails.
class WorkerMeasurer final : public Measurer {
 public:
  // `subject` must outlive this.
  WorkerMeasurer(const Subject& subject, std::string device, const Machinery& machinery);
  ~WorkerMeasurer() override;

  void Prepare(std::span<const v1::Strategy> strategies) override;
  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override;
  double LimitUs() const override;

  // For how long it has had the device.
  Seconds device_time() const { return device_time_; }

 private:
  using Trials = std::vector<v1::Trial*>;

  Status VerifyAndTime(const Trials& trials, const Round& round);
  Status Open();
  Status Survey();
  Status Verify(const v1::Strategy& strategy);
  Status Time(Trials trials, const Round& round);
  Status Watch();
  Status Blame(v1::Trial& trial, const Status& status);
  StatusOr<std::string> InstrumentImage(const v1::Module& module) const;
  StatusOr<worker::Reply> Call(const worker::Request& request, Seconds deadline);
  Status WithDevice(const std::function<Status()>& work);
  bool on_gpu() const { return subject_.environment().kind() == v1::DEVICE_KIND_GPU; }

  const Subject& subject_;
  const Reference reference_;
  const ModuleCache::Target target_;
  const std::string device_;
  const Machinery machinery_;

  std::unique_ptr<Worker> worker_;     // If there is one, it has opened the problem.
  std::set<std::string> verified_;     // In that worker.
  std::set<std::string> interrupted_;  // Ended once already by what may not be their fault.
  Seconds device_time_{};
  Clock::time_point watched_;
  bool disturbed_ = false;  // When it was last watched.
};

}  // namespace hone
