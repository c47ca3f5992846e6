// The GPU's reference, for rows of the type ELEMENT. A block of whole warps takes each.
#include "kernels/families/rows/exact_row.h"

namespace hone::kernels::rows {

struct Block {
  i64 first = threadIdx.x;
  i64 step = blockDim.x;

  template <typename Combine>
  double Fold(double value, const Combine& combine) const {
    __shared__ double of_warps[32];
    for (int lanes = 16; lanes > 0; lanes /= 2)
      value = combine(value, __shfl_xor_sync(~0u, value, lanes));
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, of_warps[warp]);
    return value;
  }
};

extern "C" __global__ void __launch_bounds__(1024)
    hone_rows_reference(const __grid_constant__ Table table, const __grid_constant__ RowOrder order,
                        Function f) {
  for (i64 row = blockIdx.x; row < table.rows; row += gridDim.x)
    WriteExactRow<ELEMENT>(f, table, order, row, Block{});
}

}  // namespace hone::kernels::rows
