// Compiles embedded kernels with NVRTC, which is loaded at run time and needs no GPU.
#pragma once

#include <string>

#include "base/status.h"
#include "hone/v1/plan.pb.h"
#include "tuning/family.h"

namespace hone {

struct Compiled {
  std::string image;  // A cubin.
  std::string log;    // The only place where ptxas reports spills and serialised wgmma.
};

// Such as "13.0".
StatusOr<std::string> NvrtcVersion();

// Does the work that would otherwise slow this process's first compile.
void WakeNvrtc();

// Compiles `module.source`, which is one of `files` and may include the others.
// Fails with kUnknown, and the compiler's messages, if the source is at fault. Thread-safe.
StatusOr<Compiled> Compile(const v1::Module& module, const SourceFiles& files,
                           int compute_capability, const std::string& extra_options = "");

}  // namespace hone
