// The GPU's reference, for inputs of the type ELEMENT. A warp makes each element.
#include "kernels/families/conv/exact_element.h"

namespace hone::kernels::conv {

extern "C" __global__ void __launch_bounds__(256)
    hone_conv_reference(const __grid_constant__ ExactCall call,
                        const __grid_constant__ Window window) {
  for (i64 index = blockIdx.x; index < call.points * ((call.channels + 7) / 8);
       index += gridDim.x) {
    const Point point = call.result_points[index % call.points];
    const int channel = index / call.points * 8 + threadIdx.x / 32;
    if (channel >= call.channels) continue;
    double sum = PartialSum<ELEMENT>(call, window, point, channel, threadIdx.x % 32, 32);
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0) WriteExactly<ELEMENT>(call, window, point, channel, sum);
  }
}

}  // namespace hone::kernels::conv
