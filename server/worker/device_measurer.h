#pragma once

#include "server/worker/compute_resources.h"
#include "tuning/family/registry.h"
#include "tuning/measure/measurer.h"

namespace hone::server {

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

}  // namespace hone::server
