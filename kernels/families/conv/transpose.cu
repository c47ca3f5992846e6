// Copies a tensor from any layout to any other. ELEMENT has the size of its elements.
#include "kernels/device/prelude.cuh"
#include "kernels/families/conv/transposition.h"

namespace hone::kernels::conv {

constexpr int kSide = kTransposedSide;

extern "C" __global__ void __launch_bounds__(256)
    hone_conv_transpose(const __grid_constant__ Transposition copy) {
  __shared__ ELEMENT square[kSide][kSide + 2];
  __shared__ i64 from_offsets[kSide];
  __shared__ i64 to_offsets[kSide];
  const int first_point = blockIdx.x / copy.channel_tiles * kSide;
  const int first_channel = blockIdx.x % copy.channel_tiles * kSide;
  if (threadIdx.x < kSide) {
    const Point point = copy.points[min(first_point + threadIdx.x, copy.point_count - 1)];
    from_offsets[threadIdx.x] = copy.from_layout.At(point, first_channel);
    to_offsets[threadIdx.x] = copy.to_layout.At(point, first_channel);
  }
  __syncthreads();
  AwaitPreviousKernel();

  // Neighbouring threads take neighbouring channels where those adjoin, and else neighbouring
  // points.
  const auto for_each = [&](const Layout& layout, int channels, const auto& visit) {
#pragma unroll
    for (int i = 0; i < kSide * kSide / 256; ++i) {
      const int fast = threadIdx.x % kSide;
      const int slow = threadIdx.x / kSide + i * 256 / kSide;
      const int point = layout.channel == 1 ? slow : fast;
      const int channel = layout.channel == 1 ? fast : slow;
      visit(i, point, channel,
            point < copy.point_count - first_point && channel < channels - first_channel);
    }
  };
  ELEMENT values[kSide * kSide / 256];
  for_each(copy.from_layout, copy.from_channels, [&](int i, int point, int channel, bool exists) {
    const auto* const from = static_cast<const ELEMENT*>(copy.from);
    values[i] = exists ? from[from_offsets[point] + channel * copy.from_layout.channel] : 0;
  });
  for_each(copy.from_layout, 0,
           [&](int i, int point, int channel, bool) { square[point][channel] = values[i]; });
  __syncthreads();
  for_each(copy.to_layout, copy.to_channels, [&](int, int point, int channel, bool exists) {
    if (exists)
      static_cast<ELEMENT*>(copy.to)[to_offsets[point] + channel * copy.to_layout.channel] =
          square[point][channel];
  });
}

}  // namespace hone::kernels::conv
