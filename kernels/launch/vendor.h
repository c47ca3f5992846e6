// Choosing among the installed copies of cuBLASLt or cuDNN.
#pragma once

#include "base/shared_library.h"
#include "tuning/problem/cuda_version.h"

namespace hone::kernels {

struct VendorCopy {
  std::string name;     // For messages.
  std::string version;  // Such as "13.1.0".
  CudaVersion toolkit;  // That it was built with.
};

// The first copy that all of this process's GPUs can run, or else the first that any can. `bind`
// is called for each that is tried, and last for the one that is returned.
StatusOr<VendorCopy> OpenVendorLibrary(
    std::initializer_list<const char*> files,
    const std::function<StatusOr<VendorCopy>(const SharedLibrary&)>& bind);

// From the number that either library gives.
std::string VendorVersionText(size_t number);

}  // namespace hone::kernels
