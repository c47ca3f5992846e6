#include "kernels/families/rows/family.h"

#include "embedded/rows.h"
#include "kernels/common/builtin_family.h"
#include "kernels/families/rows/strategies.h"

namespace hone::kernels::rows {

void Register(Registry& registry) {
  for (const std::string_view operation : kOperations) {
    registry.Add(NewBuiltinFamily<Task>(
        {.operation = std::string(operation),
         .checksum = embedded::kChecksum,
         .gpu_checksum = embedded::kGpuChecksum,
         .sources = embedded::Sources(),
         .host_functions = {{kCpuFunction, RunOnCpu}, {kReferenceFunction, RunReference}}},
        {Describe, TaskOf, CpuGuesses, AddCpuStep, GpuGuesses, AddGpuSteps, ReferenceFor,
         ScalingOf}));
  }
}

}  // namespace hone::kernels::rows
