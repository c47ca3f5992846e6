// What the daemon needs to know of a definition's code, before it builds any.
#pragma once

#include "tuning/family/blueprint.h"
#include "tuning/family/family.h"

namespace hone::kernels::source {

inline v1::DeviceKind DeviceOf(const v1::Kernel& kernel) {
  return IsForHost(CompilerOf(kernel)) ? v1::DEVICE_KIND_CPU : v1::DEVICE_KIND_GPU;
}

// Its checksums cover all of the definition, and the version of what turns that into plans.
FamilyCode CodeOf(const v1::Definition& definition, std::string_view cpu_version,
                  std::string_view gpu_version);

}  // namespace hone::kernels::source
