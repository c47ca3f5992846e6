// Convolutions through cuDNN 9, which is loaded at run time.
#pragma once

#include <memory>

#include "kernels/launch/step.h"
#include "kernels/launch/vendor.h"

namespace hone::kernels {

struct CudnnHandle;

// The copy that this process uses.
StatusOr<VendorCopy> FindCudnn();

// For the calling thread's CUDA context. Threads may share it.
StatusOr<std::shared_ptr<CudnnHandle>> NewCudnnHandle();

StatusOr<LoadedStep> LoadCudnn(const v1::Plan& plan, const v1::CudnnStep& step,
                               std::shared_ptr<CudnnHandle> handle);

}  // namespace hone::kernels
