// The GPU's reference, with a thread for each element. Constant: the type ELEMENT.
#include "examples/cosface/exact_logit.h"

namespace hone::kernels::cosface {

extern "C" __global__ void hone_cosface_reference(const ELEMENT* x, const ELEMENT* w, i64 depth,
                                                  const Margin to) {
  const i64 index = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < to.rows * to.columns) WriteExactLogit(x, w, depth, to, index);
}

}  // namespace hone::kernels::cosface
