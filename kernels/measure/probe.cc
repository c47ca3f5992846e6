#include "kernels/measure/probe.h"

#include <absl/strings/match.h>
#include <hwy/targets.h>
#include <oneapi/tbb/task_arena.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "base/machine.h"
#include "base/shared_library.h"
#include "kernels/compile/nvrtc.h"
#include "kernels/instruction_set.h"
#include "kernels/launch/gpus.h"
#include "kernels/measure/device.h"
#include "kernels/measure/nvml.h"

namespace hone::kernels {
namespace {

// Virtual machines give one name to many chips, so the best vector instructions are part of it.
std::string CpuModel() {
  return fmt::format("{} ({})", CpuName(),
                     hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()));
}

Status AddGpus(v1::ListDevicesResponse& response) {
  // Loading these takes as long as starting the driver.
  auto loading = std::async(std::launch::async, [] {
    WakeNvrtc(false);
    return FindVendorLibraries();
  });
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Device> gpus, ListGpus());
  const auto libraries = loading.get();
  Status none = absl::NotFoundError("the driver lists none");
  for (v1::Device& gpu : gpus) {
    if (const Status chosen = ChooseNvrtc(*gpu.mutable_environment()); !chosen.ok()) {
      (*response.mutable_unusable())[gpu.id()] = MessageOf(none = chosen);
      continue;
    }
    for (const auto& [name, copy] : libraries) {
      const Status runs =
          copy.ok() ? CheckRunsOn(gpu.environment(), copy->toolkit, copy->name) : copy.status();
      if (runs.ok()) {
        (*gpu.mutable_environment()->mutable_versions())[name] = copy->version;
      } else {
        (*gpu.mutable_absent())[name] = MessageOf(runs);
      }
    }
    *response.add_devices() = std::move(gpu);
  }
  return response.devices().empty() ? none : OkStatus();
}

}  // namespace

v1::Device DescribeCpu() {
  v1::Device cpu;
  cpu.set_id(std::string(kCpuId));
  cpu.set_memory_bytes(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  v1::Environment& environment = *cpu.mutable_environment();
  environment.set_kind(v1::DEVICE_KIND_CPU);
  environment.set_model(CpuModel());
  environment.set_processors(tbb::this_task_arena::max_concurrency());
  environment.set_core_cache_bytes(std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 0L));
  for (const InstructionSet& set : kInstructionSets) {
    if ((hwy::SupportedTargets() & HWY_TARGETS & set.highway_target) != 0)
      environment.add_instruction_sets(std::string(set.name));
  }
  (*environment.mutable_versions())["compiler"] = __VERSION__;
  return cpu;
}

bool HasDriver() { return SharedLibrary::FolderOf(kDriverFile).has_value(); }

std::vector<std::string> HiddenGpus(const v1::ListDevicesResponse& probed) {
  const auto is_instance = [](const v1::Device& gpu) { return gpu.id().starts_with("MIG-"); };
  if (std::ranges::none_of(probed.devices(), is_instance)) return {};
  const char* const chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<std::string> ids = Nvml::ListIds();
  std::erase_if(ids, [&](const std::string& id) {
    return std::ranges::count(probed.devices(), id, &v1::Device::id) > 0 ||
           (chosen != nullptr && !absl::StrContains(chosen, id));
  });
  return ids;
}

v1::ListDevicesResponse ProbeDevices() {
  v1::ListDevicesResponse response;
  response.set_no_gpu_reason(MessageOf(AddGpus(response)));
  *response.add_devices() = DescribeCpu();
  return response;
}

}  // namespace hone::kernels
