#include "kernels/families/batchnorm/family.h"

#include "embedded/batchnorm.h"
#include "kernels/common/builtin_family.h"
#include "kernels/families/batchnorm/strategies.h"

namespace hone::kernels::batchnorm {

void Register(Registry& registry) {
  registry.Add(NewBuiltinFamily<Task>(
      {.operation = "batchnorm",
       .checksum = embedded::kChecksum,
       .gpu_checksum = embedded::kGpuChecksum,
       .sources = embedded::Sources(),
       .host_functions = {{kCpuFunction, RunOnCpu}, {kReferenceFunction, RunReference}}},
      {Describe, TaskOf, CpuGuesses, AddCpuStep, GpuGuesses, AddGpuStep, ReferenceFor, ScalingOf}));
}

}  // namespace hone::kernels::batchnorm
