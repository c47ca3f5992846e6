// The steps that run on the CPU.
#pragma once

#include <filesystem>

#include "kernels/launch/step.h"
#include "tuning/family/family.h"

namespace hone::kernels {

// What a process can call. A client can call nothing.
struct HostCode {
  HostFunctions functions = {};
  std::filesystem::path folder = {};  // Modules are loaded through it; with none they are refused.
};

StatusOr<LoadedStep> LoadHostStep(const v1::HostStep& step, const HostCode& code,
                                  const FetchImage& fetch);

LoadedStep LoadHostCopy(const v1::CopyStep& step);

}  // namespace hone::kernels
