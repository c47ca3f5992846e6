#include "kernels/families/experts/family.h"

#include "embedded/experts.h"
#include "kernels/common/builtin_family.h"
#include "kernels/families/experts/strategies.h"
#include "kernels/product/cpu/plain.h"
#include "kernels/product/exact_product.h"

namespace hone::kernels::experts {

void Register(Registry& registry) {
  registry.Add(NewBuiltinFamily<Layer>(
      {.operation = "experts",
       .checksum = embedded::kChecksum,
       .gpu_checksum = embedded::kGpuChecksum,
       .sources = embedded::Sources(),
       .host_functions = {{"experts_gather", GatherOnCpu},
                          {"experts_quantise", QuantiseOnCpu},
                          {"experts_plain", product::RunPlain},
                          {"experts_combine", CombineOnCpu},
                          {"experts_reference", RunReferenceStep},
                          {product::kExactFunction, product::RunExactProduct}}},
      {Describe, LayerOf, CpuGuesses, AddCpuSteps, GpuGuesses, AddGpuSteps, ReferenceFor, nullptr,
       true}));
}

}  // namespace hone::kernels::experts
