// cuBLASLt, loaded at run time.
#pragma once

#include <string>

#include "kernels/launch/step.h"
#include "kernels/launch/vendor.h"

struct cublasLtContext;

namespace hone::kernels {

// The copy that this process uses.
StatusOr<VendorCopy> FindCublasLt();

// A handle for the calling thread's CUDA context. It is never destroyed: that would wait for the
// whole device, and captured graphs may still need it.
StatusOr<cublasLtContext*> NewCublasLtHandle();

// Ineligible if the library has no such suggestion, or is not the version that the step is for.
StatusOr<LoadedStep> LoadCublasLt(const v1::Plan& plan, const v1::CublasLtStep& step,
                                  cublasLtContext* handle);

}  // namespace hone::kernels
