// cuBLASLt, loaded at run time.
#pragma once

#include <string>

#include "kernels/launch/step.h"

struct cublasLtContext;

namespace hone {

// The version of the copy that this process uses, such as "13.1.0".
StatusOr<std::string> CublasLtVersion();

// A handle for the calling thread's CUDA context. It is never destroyed: that would wait for the
// whole device, and captured graphs may still need it.
StatusOr<cublasLtContext*> NewCublasLtHandle();

// Ineligible if the library has no such suggestion, or is not the version that the step is for.
StatusOr<LoadedStep> LoadCublasLt(const v1::Plan& plan, const v1::CublasLtStep& step,
                                  cublasLtContext* handle);

}  // namespace hone
