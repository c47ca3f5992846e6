#pragma once

#include <memory>
#include <optional>
#include <string>

#include "hone/v1/messages.pb.h"

namespace hone::server {

// What can be seen of a device from outside. What is unknown is absent, or false.
struct DeviceState {
  std::optional<bool> busy;  // Work has run within about the last second, perhaps the daemon's own.
  bool throttled =
      false;  // Slowed by heat or its power supply; the ordinary power cap is not that.
  bool exclusive = false;  // Only one process at a time may have a context.
  std::optional<int64_t> free_bytes;
  std::optional<int> processes = {};  // That have a context, the daemon's workers among them.
};

// Thread-safe. Reading creates no context, and can take milliseconds.
class Monitor {
 public:
  virtual ~Monitor() = default;
  virtual DeviceState Read(const std::string& device) const = 0;

  // Lets a test list devices that stand in for several GPUs.
  virtual void Amend(v1::ListDevicesResponse& /*probed*/) const {}
};

// Loads NVML at the first reading of a GPU, or of a machine, which is read as its first GPU. It
// knows nothing of the CPU, or if NVML is absent.
std::unique_ptr<Monitor> NewNvmlMonitor();

}  // namespace hone::server
