#include "kernels/measure/nvml.h"

#include <array>

#include "base/shared_library.h"

namespace hone::kernels {
namespace {

constexpr const char* kNvmlFile = "libnvidia-ml.so.1";

StatusOr<Nvml> LoadNvml() {
  HONE_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open({kNvmlFile}));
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

StatusOr<Nvml> LoadedNvml() {
  static const auto* const kLoaded = new StatusOr<Nvml>(LoadNvml());
  return *kLoaded;
}

StatusOr<std::vector<std::string>> AskForIds() {
  HONE_RETURN_IF_ERROR(LoadedNvml().status());
  HONE_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open({kNvmlFile}));
  int (*count_cards)(unsigned*) = nullptr;
  int (*get_card)(unsigned, void**) = nullptr;
  int (*count_places)(void*, unsigned*) = nullptr;
  int (*get_instance)(void*, unsigned, void**) = nullptr;
  int (*get_uuid)(void*, char*, unsigned) = nullptr;
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetCount_v2", count_cards));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetHandleByIndex_v2", get_card));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetMaxMigDeviceCount", count_places));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetMigDeviceHandleByIndex", get_instance));
  HONE_RETURN_IF_ERROR(library.Bind("nvmlDeviceGetUUID", get_uuid));

  std::vector<std::string> ids;
  const auto add = [&](void* device) {
    if (std::array<char, 96> id{}; get_uuid(device, id.data(), id.size()) == 0)
      ids.emplace_back(id.data());
  };
  unsigned cards = 0;
  count_cards(&cards);
  for (unsigned index = 0; index < cards; ++index) {
    void* card = nullptr;
    if (get_card(index, &card) != 0) continue;  // It is another job's.
    const size_t before = ids.size();
    unsigned places = 0;
    count_places(card, &places);
    for (unsigned place = 0; place < places; ++place) {
      if (void* instance = nullptr; get_instance(card, place, &instance) == 0) add(instance);
    }
    if (ids.size() == before) add(card);
  }
  return ids;
}

}  // namespace

std::vector<std::string> Nvml::ListIds() {
  return AskForIds().value_or(std::vector<std::string>());
}

StatusOr<Nvml> Nvml::For(const std::string& uuid) {
  HONE_ASSIGN_OR_RETURN(Nvml nvml, LoadedNvml());
  if (nvml.find(uuid.c_str(), &nvml.card) != 0)
    return Error(Code::kFailedPrecondition, "NVML does not know {}", uuid);
  return nvml;
}

}  // namespace hone::kernels
