// The GPU's reference, for inputs of the type ELEMENT, with the fields of a FORMULA, and with
// BOUNDS or without. A warp makes each element.
#include "kernels/families/conv/exact_element.h"

namespace hone::kernels::conv {

__device__ constexpr Formula kFormula = {FORMULA};

extern "C" __global__ void __launch_bounds__(256)
    hone_conv_reference(const __grid_constant__ ExactCall call,
                        const __grid_constant__ Window window,
                        const __grid_constant__ Destination destination,
                        const product::Bounding bounding) {
  for (i64 index = blockIdx.x; index < call.points * ((call.channels + 7) / 8);
       index += gridDim.x) {
    const Point point = call.result_points[index % call.points];
    const int channel = index / call.points * 8 + threadIdx.x / 32;
    if (channel >= call.channels) continue;
    double sum = PartialSum<ELEMENT>(call, window, point, channel, threadIdx.x % 32, 32);
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 != 0) continue;
    WriteExactly(kFormula, destination, BOUNDS ? bounding : product::Bounding{}, sum, 0,
                 index % call.points, channel, ResultOffset(call, window, point, channel));
  }
}

}  // namespace hone::kernels::conv
