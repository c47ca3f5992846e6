#include "kernels/families/knn/family.h"

#include "embedded/knn.h"
#include "kernels/common/builtin_family.h"
#include "kernels/families/knn/strategies.h"

namespace hone::kernels::knn {

void Register(Registry& registry) {
  for (const char* operation : {"knn", "distances"}) {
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

}  // namespace hone::kernels::knn
