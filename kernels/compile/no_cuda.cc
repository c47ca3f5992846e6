// Takes the place of nvrtc.cc in a build without the toolkit.
#include "kernels/compile/nvrtc.h"

namespace hone::kernels {
namespace {

Status NoNvrtc() {
  return absl::FailedPreconditionError("this build is CPU-only, and has no NVRTC");
}

}  // namespace

Status ChooseNvrtc(v1::Environment&) { return NoNvrtc(); }
void WakeNvrtc(bool) {}
std::string ArchitectureOption(const v1::Environment&) { return ""; }
StatusOr<Compiled> RunNvrtc(const NvrtcProgram&, const v1::Environment&) { return NoNvrtc(); }
StatusOr<Compiled> Compile(const v1::Module&, const SourceFiles&, const v1::Environment&) {
  return NoNvrtc();
}

}  // namespace hone::kernels
