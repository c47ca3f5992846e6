#include "kernels/families/knn/family.h"

#include "embedded/knn.h"
#include "kernels/families/common/builtin_family.h"
#include "kernels/families/knn/strategies.h"

namespace hone::knn {

std::vector<std::unique_ptr<const Family>> NewFamilies() {
  std::vector<std::unique_ptr<const Family>> families;
  for (const char* operation : {"knn", "distances"}) {
    families.push_back(NewBuiltinFamily<Task>(
        {.operation = operation,
         .checksum = embedded::kChecksum,
         .gpu_checksum = embedded::kGpuChecksum,
         .sources = embedded::Sources(),
         .host_functions = {{kCpuFunction, RunOnCpu}, {kReferenceFunction, RunReference}}},
        {Describe, TaskOf, CpuGuesses, AddCpuStep, GpuGuesses, AddGpuSteps, ReferenceFor}));
  }
  return families;
}

}  // namespace hone::knn
