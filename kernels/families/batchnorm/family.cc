#include "kernels/families/batchnorm/family.h"

#include "embedded/batchnorm.h"
#include "kernels/families/batchnorm/strategies.h"
#include "kernels/families/common/builtin_family.h"

namespace hone::batchnorm {

std::unique_ptr<const Family> NewFamily() {
  return NewBuiltinFamily<Task>(
      {.operation = "batchnorm",
       .checksum = embedded::kChecksum,
       .gpu_checksum = embedded::kGpuChecksum,
       .sources = embedded::Sources(),
       .host_functions = {{kCpuFunction, RunOnCpu}, {kReferenceFunction, RunReference}}},
      {Describe, TaskOf, CpuGuesses, AddCpuStep, GpuGuesses, AddGpuStep, ReferenceFor});
}

}  // namespace hone::batchnorm
