#pragma once

#include <cstdlib>

#include "kernels/launch/gpus.h"
#include "tests/support/check.h"

namespace hone::test {

// Begins a test that is tagged [gpu]: makes the first GPU's context current. With no GPU it ends
// the process with the status that CTest reports as skipped.
inline v1::DeviceKind NeedGpu() {
  const StatusOr<std::vector<v1::Device>> gpus = ListGpus();
  if (!gpus.ok() || gpus->empty()) {
    fmt::print(stderr, "skipped: there is no GPU\n");
    std::_Exit(77);
  }
  REQUIRE_OK(UseGpu(gpus->front().id()));
  return v1::DEVICE_KIND_GPU;
}

}  // namespace hone::test
