#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "server/resolve/resolver.h"
#include "server/worker/shared_tensors.h"

namespace hone {

// The daemon without its network: owns the parts, and wires them together. Thread-safe.
class Core {
 public:
  // Opens the store and probes the devices. `registry` and `stopping` must outlive the result.
  // Setting `stopping` ends all work; do that before destroying it.
  static StatusOr<std::unique_ptr<Core>> Start(const Config& config, const Registry& registry,
                                               const Log& log, const std::string& address,
                                               const Event& stopping);

  Resolver& resolver() { return resolver_; }
  ModuleCache& modules() { return modules_; }
  Counters& counters() { return counters_; }
  const Store& store() const { return *store_; }
  const v1::ListDevicesResponse& devices() const { return devices_; }
  const Event& stopping() const { return stopping_; }

  // Room for one Execute call's data.
  StatusOr<SharedTensors> NewTensors(const Question& question) const;

  // Runs a plan in the device's serving worker, which trials never share.
  Status Execute(const Question& question, const v1::Plan& plan, const SharedTensors& tensors);

  v1::GetStatsResponse Stats() const;

  // Ends idle workers. Call it now and then.
  void Tidy() { workers_.RetireIdle(config_.worker_idle); }

 private:
  Core(const Config& config, const Registry& registry, Log log, std::unique_ptr<Store> store,
       const Event& stopping);

  const Config config_;
  const Log log_;
  const Event& stopping_;
  Counters counters_;
  std::unique_ptr<Store> store_;
  WorkerPool workers_;
  ModuleCache modules_;
  v1::ListDevicesResponse devices_;            // Fixed after Start.
  std::map<std::string, std::mutex> serving_;  // By device: one Execute runs at a time.
  Resolver resolver_;
};

}  // namespace hone
