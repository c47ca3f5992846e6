#include "kernels/measure/nvml.h"

#include "base/shared_library.h"

namespace hone {
namespace {

StatusOr<Nvml> LoadNvml() {
  HONE_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open({"libnvidia-ml.so.1"}));
  Nvml nvml{};
  int (*init)() = nullptr;
  HONE_RETURN_IF_ERROR(library.Bind("nvmlInit_v2", init));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetHandleByUUID", nvml.find));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetUtilizationRates", nvml.utilization));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetMemoryInfo", nvml.memory));
  HONE_RETURN_IF_ERROR(
      library.Bind("nvmlDeviceGetCurrentClocksThrottleReasons", nvml.throttle_reasons));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetComputeMode", nvml.compute_mode));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetTotalEnergyConsumption", nvml.millijoules));
  library.Bind("nvmlDeviceGetComputeRunningProcesses_v3", nvml.processes).IgnoreError();
  if (init() != 0) return absl::FailedPreconditionError("NVML does not start");
  return nvml;
}

}  // namespace

StatusOr<Nvml> Nvml::For(const std::string& uuid) {
  static const auto* const kLoaded = new StatusOr<Nvml>(LoadNvml());
  HONE_ASSIGN_OR_RETURN(Nvml nvml, StatusOr<Nvml>(*kLoaded));
  if (nvml.find(uuid.c_str(), &nvml.card) != 0)
    return Error(Code::kFailedPrecondition, "NVML does not know {}", uuid);
  return nvml;
}

}  // namespace hone
