// From f32 lines that lie either way, to contiguous lines of i8 with a scale each.
#include "kernels/families/precision/conversion.h"

namespace hone::kernels::precision {

constexpr int kStretch = 256;  // Of each line, turned through shared memory at once.

extern "C" __global__ void __launch_bounds__(32 * kQuantiseLines)
    hone_precision_quantise(const Conversion job) {
  __shared__ u32 largest_bits[kQuantiseLines];
  __shared__ alignas(4) i8 tile[kQuantiseLines][kStretch + 4];
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  // A warp reads neighbours: along a line if it is contiguous, and else across the lines.
  const int row = job.element_stride == 1 ? warp : lane;
  const int first = job.element_stride == 1 ? lane : warp;
  const i64 top = i64{blockIdx.x} * kQuantiseLines;
  const auto load = [&](i64 start, float(&values)[kStretch / 32]) {
#pragma unroll
    for (int i = 0; i < kStretch / 32; ++i) {
      const i64 index = start + first + 32 * i;
      values[i] = top + row < job.lines && index < job.count ? job.At(top + row, index) : 0;
    }
  };

  if (warp == 0) largest_bits[lane] = 0;
  __syncthreads();
  float values[kStretch / 32];
  u32 bits = 0;
  for (i64 start = 0; start < job.count; start += kStretch) {
    load(start, values);
#pragma unroll
    for (const float value : values) bits = max(bits, MagnitudeBits(value));
  }
  atomicMax(&largest_bits[row], bits);
  __syncthreads();
  const float largest = __uint_as_float(largest_bits[row]);
  if (first == 0 && top + row < job.lines) job.scales[top + row] = largest / 127;

  i8* const line = static_cast<i8*>(job.narrow) + (top + warp) * job.pitch;
  for (i64 start = 0; start < job.count; start += kStretch) {
    load(start, values);
#pragma unroll
    for (int i = 0; i < kStretch / 32; ++i)
      tile[row][first + 32 * i] = Quantised(values[i], largest);
    __syncthreads();
#pragma unroll
    for (int index = 4 * lane; index < kStretch; index += 128) {
      if (top + warp < job.lines && start + index < job.pitch)
        *reinterpret_cast<u32*>(line + start + index) = *reinterpret_cast<u32*>(&tile[warp][index]);
    }
    __syncthreads();
  }
}

}  // namespace hone::kernels::precision
