// Half a warp takes a block. Constants: the type ELEMENT.
#include "kernels/device/run.cuh"
#include "kernels/families/experts/quantising.h"

namespace hone::kernels::experts {

constexpr int kEach = kBlockSide / 16;

extern "C" __global__ void __launch_bounds__(256) hone_experts_quantise(const Quantising q) {
  const i64 thread = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  const i64 block = min(thread / 16, q.blocks - 1);  // Spare threads repeat the last.
  const i64 first = block * kBlockSide + thread % 16 * kEach;
  AwaitPreviousKernel();
  const auto wide =
      Run<ELEMENT, kEach>::Load(static_cast<const ELEMENT*>(q.from) + first).Widened();
  u32 largest = 0;
#pragma unroll
  for (const float value : wide.values) largest = max(largest, MagnitudeBits(value));
#pragma unroll
  for (int by = 1; by < 16; by *= 2) largest = max(largest, __shfl_xor_sync(~0u, largest, by));
  const float scale = q.scales[block] = ScaleFor(largest);
  u64 bytes = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) bytes |= u64{NearestE4m3(wide.values[i] / scale).bits} << 8 * i;
  *reinterpret_cast<u64*>(q.values + first) = bytes;
}

}  // namespace hone::kernels::experts
