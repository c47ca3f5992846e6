// Adds up what the blocks of the kernel before have left, for the type ELEMENT. A block of 32 warps
// takes 32 columns of one output.
#include "kernels/device/prelude.cuh"
#include "kernels/families/normgrad/backward.h"

namespace hone::kernels::normgrad {

using Value = Accumulator<ELEMENT>;

extern "C" __global__ void __launch_bounds__(1024)
    hone_normgrad_total(const __grid_constant__ Backward b, const Value* workspace, int parts) {
  __shared__ Value board[32][32];
  const i64 column = i64{blockIdx.x} * 32 + Lane();
  const int warp = threadIdx.x / 32;
  AwaitPreviousKernel();

  Value total = 0;
  for (i64 part = warp; column < b.columns && part < parts; part += 32)
    total += workspace[(part * gridDim.y + blockIdx.y) * b.columns + column];
  board[warp][Lane()] = total;
  __syncthreads();
  if (warp > 0 || column >= b.columns) return;
  for (int other = 1; other < 32; ++other) total += board[other][Lane()];
  Narrow(total, static_cast<ELEMENT*>(blockIdx.y == 0 ? b.dweight : b.dbias)[column]);
}

}  // namespace hone::kernels::normgrad
