// Compiles kernels with NVRTC, which is loaded at run time and needs no GPU.
#pragma once

#include <string>

#include "base/status.h"
#include "hone/v1/plan.pb.h"
#include "tuning/family.h"

namespace hone {

struct Compiled {
  std::string image;  // A cubin.
  std::string log;    // The only place where ptxas reports spills and serialised wgmma.
  std::map<std::string, std::string> symbols = {};  // By name.
};

struct NvrtcProgram {
  std::string text;
  const SourceFiles& headers;
  std::vector<std::string> options;
  std::vector<std::string> names = {};  // Of kernels and variables whose symbols are wanted.
};

// wgmma exists only in the "a" target, which runs on exactly that chip.
inline std::string ArchitectureOption(int compute_capability) {
  return fmt::format("--gpu-architecture=sm_{}{}", compute_capability,
                     compute_capability == 90 ? "a" : "");
}

// Fails with kUnknown, and the compiler's messages, if the program is at fault. Thread-safe.
StatusOr<Compiled> RunNvrtc(const NvrtcProgram& source);

// Such as "13.0".
StatusOr<std::string> NvrtcVersion();

// Does the work that would otherwise slow this process's first compile.
void WakeNvrtc();

// The same for a module of Hone's own, whose source is one of `files`.
StatusOr<Compiled> Compile(const v1::Module& module, const SourceFiles& files,
                           int compute_capability, const std::string& extra_options = "");

}  // namespace hone
