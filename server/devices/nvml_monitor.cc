#include "base/shared_library.h"
#include "server/devices/monitor.h"

namespace hone {
namespace {

// Not every toolkit has nvml.h, so the little that is needed is declared here. Zero is success.
struct Nvml {
  struct Utilization {
    unsigned gpu, memory;
  };
  struct Memory {
    unsigned long long total, free, used;
  };
  static constexpr unsigned long long kSlowdowns =
      0x8 | 0x20 | 0x40 | 0x80;  // Hardware, heat, heat, brake.
  static constexpr int kExclusiveProcess = 3;

  int (*init)();
  int (*find)(const char* uuid, void** device);
  int (*utilization)(void* device, Utilization*);
  int (*memory)(void* device, Memory*);
  int (*throttle_reasons)(void* device, unsigned long long*);
  int (*compute_mode)(void* device, int*);
};

StatusOr<Nvml> LoadNvml() {
  HONE_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open({"libnvidia-ml.so.1"}));
  Nvml nvml{};
  HONE_RETURN_IF_ERROR(library.Bind("nvmlInit_v2", nvml.init));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetHandleByUUID", nvml.find));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetUtilizationRates", nvml.utilization));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetMemoryInfo", nvml.memory));
  HONE_RETURN_IF_ERROR(
      library.Bind("nvmlDeviceGetCurrentClocksThrottleReasons", nvml.throttle_reasons));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetComputeMode", nvml.compute_mode));
  if (nvml.init() != 0) return absl::UnavailableError("NVML does not start");
  return nvml;
}

class NvmlMonitor final : public Monitor {
 public:
  DeviceState Read(const std::string& device) const override {
    if (!device.starts_with("GPU-")) return {};
    static const auto* const kNvml = new StatusOr<Nvml>(LoadNvml());
    void* card = nullptr;
    if (!kNvml->ok() || (*kNvml)->find(device.c_str(), &card) != 0) return {};

    const Nvml& nvml = **kNvml;
    DeviceState state;
    if (Nvml::Utilization percent{}; nvml.utilization(card, &percent) == 0)
      state.busy = percent.gpu > 2;
    if (Nvml::Memory bytes{}; nvml.memory(card, &bytes) == 0) state.free_bytes = bytes.free;
    if (unsigned long long reasons = 0; nvml.throttle_reasons(card, &reasons) == 0)
      state.throttled = (reasons & Nvml::kSlowdowns) != 0;
    if (int mode = 0; nvml.compute_mode(card, &mode) == 0)
      state.exclusive = mode == Nvml::kExclusiveProcess;
    return state;
  }
};

}  // namespace

std::unique_ptr<Monitor> NewNvmlMonitor() { return std::make_unique<NvmlMonitor>(); }

}  // namespace hone
