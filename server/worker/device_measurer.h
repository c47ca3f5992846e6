#pragma once

#include "server/devices/devices.h"
#include "server/log/log.h"
#include "server/worker/module_cache.h"
#include "tuning/family/registry.h"
#include "tuning/measure/measurer.h"

namespace hone {

// What tunes and Execute run on. Each part outlives those who are given it.
struct ComputeResources {
  WorkerPool& workers;
  ModuleCache& modules;
  Devices& devices;
  const Log& log;
  Seconds trial_timeout;
  Seconds compile_timeout;
  bool in_background = false;  // Nobody waits, so the device's other users may need its memory.

  // A request for a worker of this device, with its memory rules.
  worker::Request RequestFor(const std::string& device) const;
};

// A measurer that takes turns on one of the daemon's devices.
class DeviceMeasurer : public Measurer {
 public:
  // For how long it has had the device.
  Seconds device_time() const { return device_time_; }

 protected:
  DeviceMeasurer(std::string device, const ComputeResources& resources)
      : device_(std::move(device)), resources_(resources) {}

  const std::string& device() const { return device_; }
  const ComputeResources& resources() const { return resources_; }

  // Does the work when nothing else runs on the device. Unless that is a GPU, that includes
  // compilers.
  Status WithDevice(const std::function<Status()>& work);

 private:
  const std::string device_;
  const ComputeResources resources_;
  Seconds device_time_{};
};

}  // namespace hone
