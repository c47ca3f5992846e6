#include "kernels/measure/probe.h"

#include <hwy/targets.h>
#include <oneapi/tbb/task_arena.h>
#include <unistd.h>

#include <future>

#include "base/machine.h"
#include "kernels/compile/nvrtc.h"
#include "kernels/instruction_set.h"
#include "kernels/launch/gpus.h"
#include "kernels/measure/device.h"

namespace hone {
namespace {

// Virtual machines give one name to many chips, so the best vector instructions are part of it.
std::string CpuModel() {
  return fmt::format("{} ({})", CpuName(),
                     hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()));
}

Status AddGpus(v1::ListDevicesResponse& response) {
  // Loading these takes as long as starting the driver.
  auto loading =
      std::async(std::launch::async, [] { return std::pair(NvrtcVersion(), VendorLibraries()); });
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Device> gpus, ListGpus());
  const auto [nvrtc, libraries] = loading.get();
  HONE_RETURN_IF_ERROR(nvrtc.status());
  for (v1::Device& gpu : gpus) {
    auto& versions = *gpu.mutable_environment()->mutable_versions();
    versions["nvrtc"] = *nvrtc;
    versions.insert(libraries.versions().begin(), libraries.versions().end());
    *response.add_devices() = std::move(gpu);
  }
  return gpus.empty() ? absl::NotFoundError("the driver lists none") : OkStatus();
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

v1::ListDevicesResponse ProbeDevices() {
  v1::ListDevicesResponse response;
  response.set_no_gpu_reason(MessageOf(AddGpus(response)));
  *response.add_devices() = DescribeCpu();
  return response;
}

}  // namespace hone
