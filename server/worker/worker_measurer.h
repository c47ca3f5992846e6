#pragma once

#include <set>

#include "base/file_lock.h"
#include "server/worker/module_cache.h"
#include "tuning/measurer.h"
#include "tuning/registry.h"

namespace hone {

// What tunes and Execute run on. Each part outlives those who are given it.
struct Machinery {
  WorkerPool& workers;
  ModuleCache& modules;
  const Event& stopping;
  Seconds trial_timeout;
};

// Measures in a disposable worker. After a candidate has crashed, hung or written where it must
// not, the worker is replaced, and only that candidate fails.
class WorkerMeasurer final : public Measurer {
 public:
  // `subject` must outlive this.
  WorkerMeasurer(const Subject& subject, std::string device, const Machinery& machinery);
  ~WorkerMeasurer() override;

  void Prepare(std::span<const v1::Strategy> strategies) override;
  StatusOr<std::vector<v1::Trial>> Measure(std::span<const v1::Strategy> strategies,
                                           int samples) override;

 private:
  StatusOr<FileLock> LockDevice() const;
  Status VerifyAndTime(const std::vector<v1::Trial*>& trials, int samples);
  Status Open();
  Status Verify(const v1::Strategy& strategy);
  Status Time(const std::vector<v1::Trial*>& trials, int samples);
  Status Blame(v1::Trial& trial, const Status& status);
  StatusOr<worker::Reply> Call(worker::Request request, Seconds deadline);

  const Subject& subject_;
  const ModuleCache::Target target_;
  const std::string device_;
  const Machinery machinery_;

  std::unique_ptr<Worker> worker_;     // If there is one, it has opened the problem.
  std::set<std::string> verified_;     // In that worker.
  std::set<std::string> interrupted_;  // Killed from outside once already.
};

}  // namespace hone
