// Finds the machine's devices through workers, since the daemon itself loads no driver.
#pragma once

#include <future>

#include "server/worker/pool.h"

namespace hone::server {

struct Probed {
  v1::ListDevicesResponse devices;
  bool awaits_gpus = false;  // There is a driver, but it has shown no GPU that can be used.
};

// With `keeps_worker`, the one that has started the driver goes on to measure on the first device.
StatusOr<Probed> Probe(WorkerPool& workers, bool keeps_worker);

// Probes again while there is cause to, at growing intervals. A driver may come up after the
// daemon has, and MIG instances come and go. Not thread-safe.
class DeviceWatch {
 public:
  // `workers` must outlive it.
  DeviceWatch(WorkerPool& workers, const Probed& first);

  // Whether a probe has found GPUs that the first did not. `missed` says that a request has named
  // an unknown one since the last call. It never waits.
  bool HasFoundMore(bool missed);

 private:
  WorkerPool& workers_;
  std::set<std::string> known_;
  const bool awaits_gpus_;
  bool missed_ = false;
  bool found_ = false;
  Seconds pause_{1};
  Clock::time_point last_ = Clock::now();
  std::future<StatusOr<Probed>> probing_;
};

}  // namespace hone::server
