#include "tuning/problem/cuda_version.h"

#include <sstream>

namespace hone {

CudaVersion CudaVersion::OfCode(int64_t code) {
  return {static_cast<int>(code / 1000), static_cast<int>(code % 1000 / 10)};
}

CudaVersion CudaVersion::Parse(const std::string& text) {
  CudaVersion version;
  char dot = 0;
  std::istringstream(text) >> version.major >> dot >> version.minor;
  return version;
}

std::string CudaVersion::Text() const { return fmt::format("{}.{}", major, minor); }

std::string VersionOf(const v1::Environment& environment, const std::string& component) {
  const auto found = environment.versions().find(component);
  return found == environment.versions().end() ? "" : found->second;
}

// A driver runs the machine code of any toolkit of its own major version, or of an earlier one.
Status CheckRunsOn(const v1::Environment& gpu, CudaVersion toolkit, const std::string& what) {
  const CudaVersion driver = CudaVersion::Parse(VersionOf(gpu, "driver"));
  if (toolkit.major > driver.major)
    return Error(Code::kFailedPrecondition, "{} is for CUDA {}, and the driver is for CUDA {}",
                 what, toolkit.major, driver.Text());
  if (toolkit.major >= 13 && gpu.compute_capability() < 75)
    return Error(Code::kFailedPrecondition, "{} is for CUDA {}, which has dropped the {}", what,
                 toolkit.major, gpu.model());
  return OkStatus();
}

}  // namespace hone
