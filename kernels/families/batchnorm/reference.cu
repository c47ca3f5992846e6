// The GPU's reference, for the types ELEMENT and TERM.
#include "kernels/families/batchnorm/layer.h"

namespace hone::kernels::batchnorm {

extern "C" __global__ void hone_batchnorm_reference(const __grid_constant__ Layer layer) {
  const i64 threads = i64{gridDim.x} * blockDim.x;
  for (i64 i = i64{blockIdx.x} * blockDim.x + threadIdx.x; i < layer.count; i += threads)
    WriteExactElement<ELEMENT, TERM>(layer, i);
}

}  // namespace hone::kernels::batchnorm
