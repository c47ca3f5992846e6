#include "kernels/families/rows/family.h"

#include "embedded/rows.h"
#include "kernels/families/common/builtin_family.h"
#include "kernels/families/rows/strategies.h"

namespace hone::rows {

std::vector<std::unique_ptr<const Family>> NewFamilies() {
  std::vector<std::unique_ptr<const Family>> families;
  families.reserve(kOperations.size());
  for (const std::string_view operation : kOperations) {
    families.push_back(NewBuiltinFamily<Task>(
        {.operation = std::string(operation),
         .checksum = embedded::kChecksum,
         .gpu_checksum = embedded::kGpuChecksum,
         .sources = embedded::Sources(),
         .host_functions = {{kCpuFunction, RunOnCpu}, {kReferenceFunction, RunReference}}},
        {Describe, TaskOf, CpuGuesses, AddCpuStep, GpuGuesses, AddGpuSteps, ReferenceFor}));
  }
  return families;
}

}  // namespace hone::rows
