#pragma once

#include <array>
#include <memory>

#include "kernels/launch/module.h"
#include "kernels/launch/step.h"

namespace hone::kernels {

// The step keeps `module`, which holds its kernel, loaded.
StatusOr<LoadedStep> LoadKernel(const v1::Plan& plan, const v1::KernelStep& step,
                                std::shared_ptr<Module> module);

LoadedStep LoadGpuCopy(const v1::CopyStep& step);

Status EncodeTensorMap(const v1::TensorMap& map, void* address, CUtensorMap& encoded);

// Launches one of Hone's own small kernels.
template <typename... Arguments>
Status Queue(CUfunction kernel, unsigned blocks, unsigned threads, CUstream stream,
             Arguments... arguments) {
  std::array values = {static_cast<void*>(&arguments)...};
  const CUlaunchConfig config{.gridDimX = blocks,
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = threads,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = 0,
                              .hStream = stream,
                              .attrs = nullptr,
                              .numAttrs = 0};
  HONE_CUDA(cuLaunchKernelEx, &config, kernel, values.data(), nullptr);
  return OkStatus();
}

}  // namespace hone::kernels
