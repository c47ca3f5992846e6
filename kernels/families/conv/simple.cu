// Any pass with any strides, on any GPU. Constants: the type OUTPUT, the PASS, and a FUSION's
// fields.
#include "kernels/device/simple_loop.cuh"
#include "kernels/families/conv/unrolled.h"

namespace hone::kernels::conv {

extern "C" __global__ void __launch_bounds__(simple::kThreads)
    hone_conv_simple(const OUTPUT* first, const OUTPUT* second,
                     const __grid_constant__ Window window,
                     const __grid_constant__ Indexing indexing,
                     const __grid_constant__ Destination destination, i64 depth) {
  simple::RunMainLoop<Accumulator<OUTPUT>>(
      Unrolled<OUTPUT>{window, indexing, PASS, {FUSION}, first, second, destination, depth});
}

}  // namespace hone::kernels::conv
