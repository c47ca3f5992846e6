#include "kernels/families/experts/exact_routing.h"

namespace hone::kernels::experts {

extern "C" __global__ void hone_experts_reference(const Routing r, const ExactStep step) {
  for (i64 index = i64{blockIdx.x} * blockDim.x + threadIdx.x; index < step.CountFor(r);
       index += i64{gridDim.x} * blockDim.x)
    step.Do(r, index);
}

}  // namespace hone::kernels::experts
