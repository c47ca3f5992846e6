#include "kernels/measure/device.h"
#include "kernels/measure/nvml.h"
#include "server/devices/monitor.h"
#include "tuning/verdict/select.h"

namespace hone::server {
namespace {

class NvmlMonitor final : public Monitor {
 public:
  DeviceState Read(const std::string& device) const override {
    const std::string id = GpuIdIn(device);
    if (id.empty()) return {};
    const StatusOr<kernels::Nvml> found = kernels::Nvml::For(kernels::HardwareOf(id));
    if (!found.ok()) return {};
    const kernels::Nvml& nvml = *found;
    void* const card = nvml.card;
    DeviceState state;
    if (kernels::Nvml::Utilization percent{}; nvml.utilization(card, &percent) == 0)
      state.busy = percent.gpu > 2;
    if (kernels::Nvml::Memory bytes{}; nvml.memory(card, &bytes) == 0)
      state.free_bytes = bytes.free;
    if (unsigned long long reasons = 0; nvml.throttle_reasons(card, &reasons) == 0)
      state.throttled = (reasons & kernels::Nvml::kSlowdowns) != 0;
    if (int mode = 0; nvml.compute_mode(card, &mode) == 0)
      state.exclusive = mode == kernels::Nvml::kExclusiveProcess;
    if (unsigned count = 0; nvml.processes != nullptr) {
      const int result = nvml.processes(card, &count, nullptr);
      if (result == 0 || result == kernels::Nvml::kInsufficientSize) state.processes = count;
    }
    return state;
  }
};

}  // namespace

std::unique_ptr<Monitor> NewNvmlMonitor() { return std::make_unique<NvmlMonitor>(); }

}  // namespace hone::server
