#pragma once

#include <memory>

#include "kernels/launch/module.h"
#include "kernels/launch/step.h"

namespace hone {

// The step keeps `module`, which holds its kernel, loaded.
StatusOr<LoadedStep> LoadKernel(const v1::KernelStep& step, std::shared_ptr<Module> module);

Status EncodeTensorMap(const v1::TensorMap& map, void* address, CUtensorMap& encoded);

}  // namespace hone
