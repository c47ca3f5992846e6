// Any pass with any strides, on any GPU. Constants: the type OUTPUT, the PASS, and a FORMULA's
// fields.
#include "kernels/device/fused.cuh"
#include "kernels/device/simple_loop.cuh"
#include "kernels/families/conv/unrolled.h"

namespace hone::kernels::conv {

extern "C" __global__ void __launch_bounds__(simple::kThreads)
    hone_conv_simple(const OUTPUT* first, const OUTPUT* second,
                     const __grid_constant__ Window window,
                     const __grid_constant__ Indexing indexing,
                     const __grid_constant__ Fused epilogue, i64 depth) {
  simple::RunMainLoop<Accumulator<OUTPUT>>(
      Unrolled<OUTPUT, Fused>{window, indexing, PASS, first, second, epilogue, depth});
}

}  // namespace hone::kernels::conv
