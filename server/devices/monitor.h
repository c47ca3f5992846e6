#pragma once

#include <memory>
#include <optional>
#include <string>

namespace hone {

// What can be seen of a device from outside. What is unknown is absent, or false.
struct DeviceState {
  std::optional<bool> busy;  // Work has run within about the last second, perhaps the daemon's own.
  bool throttled =
      false;  // Slowed by heat or its power supply; the ordinary power cap is not that.
  bool exclusive = false;  // Only one process at a time may have a context.
  std::optional<int64_t> free_bytes;
};

// Thread-safe. Reading creates no context, and can take milliseconds.
class Monitor {
 public:
  virtual ~Monitor() = default;
  virtual DeviceState Read(const std::string& device) const = 0;
};

// Loads NVML at the first reading of a GPU. It knows nothing of the CPU, or if NVML is absent.
std::unique_ptr<Monitor> NewNvmlMonitor();

}  // namespace hone
