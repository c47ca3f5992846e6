#include "kernels/families/normgrad/family.h"

#include "embedded/normgrad.h"
#include "kernels/common/builtin_family.h"
#include "kernels/families/normgrad/strategies.h"

namespace hone::kernels::normgrad {

void Register(Registry& registry) {
  for (const char* operation : {kOfLayerNorm, kOfRmsNorm}) {
    registry.Add(NewBuiltinFamily<Task>(
        {.operation = operation,
         .checksum = embedded::kChecksum,
         .gpu_checksum = embedded::kGpuChecksum,
         .sources = embedded::Sources(),
         .host_functions = {{kCpuFunction, RunOnCpu}, {kReferenceFunction, RunReference}}},
        {Describe, TaskOf, CpuGuesses, AddCpuStep, GpuGuesses, AddGpuSteps, ReferenceFor,
         ScalingOf}));
  }
}

}  // namespace hone::kernels::normgrad
