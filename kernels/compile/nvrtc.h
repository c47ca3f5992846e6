// Compiles kernels with NVRTC, which is loaded at run time and needs no GPU. Thread-safe.
#pragma once

#include <string>

#include "base/status.h"
#include "hone/v1/plan.pb.h"
#include "tuning/family/family.h"

namespace hone::kernels {

struct Compiled {
  std::string image;  // A cubin, or PTX.
  std::string log;    // The only place where ptxas reports spills and serialised wgmma.
  std::map<std::string, std::string> symbols = {};  // By name.
};

struct NvrtcProgram {
  std::string text;
  const SourceFiles& headers;
  std::vector<std::string> options;
  std::vector<std::string> names = {};  // Of kernels and variables whose symbols are wanted.
};

// Adds "nvrtc" to the GPU's versions: the first copy that knows the card, and whose code the driver
// can load. If the card is newer than all of them, it adds "ptx" too.
Status ChooseNvrtc(v1::Environment& gpu);

// Loads the first copy, and with `warm` does the work that would slow its first compile.
void WakeNvrtc(bool warm);

// The options that NVRTC and nvcc need for the GPU.
std::string ArchitectureOption(const v1::Environment& gpu);
inline constexpr const char* kWarnOfSpills = "--ptxas-options=--warn-on-spills";

// With the GPU's NVRTC and the operator's options, or with the first copy if it names none. Fails
// with kUnknown, and the compiler's messages, if the program is at fault.
StatusOr<Compiled> RunNvrtc(const NvrtcProgram& source, const v1::Environment& gpu);

// The same for a module of Hone's own, whose source is one of `files`.
StatusOr<Compiled> Compile(const v1::Module& module, const SourceFiles& files,
                           const v1::Environment& gpu);

}  // namespace hone::kernels
