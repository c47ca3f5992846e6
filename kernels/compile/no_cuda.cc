// Takes the place of nvrtc.cc in a build without the toolkit.
#include "kernels/compile/nvrtc.h"

namespace hone {

StatusOr<std::string> NvrtcVersion() {
  return absl::FailedPreconditionError("this build is CPU-only, and has no NVRTC");
}

void WakeNvrtc() {}

StatusOr<Compiled> RunNvrtc(const NvrtcProgram&) { return NvrtcVersion().status(); }

StatusOr<Compiled> Compile(const v1::Module&, const SourceFiles&, int, const std::string&) {
  return NvrtcVersion().status();
}

}  // namespace hone
