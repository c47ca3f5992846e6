// The GPU's reference, for the type ELEMENT.
#include "kernels/families/normgrad/exact.h"

namespace hone::kernels::normgrad {

extern "C" __global__ void hone_normgrad_reference(const __grid_constant__ Backward backward) {
  const i64 threads = i64{gridDim.x} * blockDim.x;
  const i64 lines = backward.rows + backward.columns;
  for (i64 line = i64{blockIdx.x} * blockDim.x + threadIdx.x; line < lines; line += threads)
    WriteExactLine<ELEMENT>(backward, line);
}

}  // namespace hone::kernels::normgrad
