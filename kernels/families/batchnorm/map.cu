// A thread's vectors lie whole periods of the channels apart, so it works out its factors once.
//
// Constants: the types ELEMENT and TERM; the elements of a VECTOR; the ITEMS that a thread takes;
// ACROSS, whether a vector's elements each have a channel of their own; and STATISTICS, whether the
// layer gives those too.
#include "kernels/device/divisor.h"
#include "kernels/device/run.cuh"
#include "kernels/families/batchnorm/layer.h"

namespace hone::kernels::batchnorm {

using Value = Accumulator<ELEMENT>;
using Item = Run<ELEMENT, VECTOR>;
constexpr int kChannels = ACROSS ? VECTOR : 1;

struct Terms {
  __forceinline__ Terms(const void* all, i64 channel, Value absent) {
    constexpr int kAtOnce = kChannels * sizeof(TERM) > 16 ? kChannels / 2 : kChannels;
#pragma unroll
    for (int i = 0; i < kChannels; ++i) at[i] = absent;
    if (all == nullptr) return;
#pragma unroll
    for (int first = 0; first < kChannels; first += kAtOnce) {
      const auto wide =
          Run<TERM, kAtOnce>::Load(static_cast<const TERM*>(all) + channel + first).Widened();
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) at[first + i] = wide.values[i];
    }
  }

  Value at[kChannels];
};

// In vectors: `step` lies between a thread's items, `run` share their channels, and those repeat
// after `runs` runs.
extern "C" __global__ void __launch_bounds__(512)
    hone_batchnorm_map(const __grid_constant__ Layer layer, u32 step, Divisor run, Divisor runs) {
  const u32 first = blockIdx.x * blockDim.x + threadIdx.x;
  const auto offset = [&](int item) { return (first + i64{item} * step) * VECTOR; };
  const i64 channel = i64{first / run % runs} * kChannels;
  AwaitPreviousKernel();
  if (first >= step) return;

  Item items[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (offset(i) < layer.count)
      items[i] = Item::Load(static_cast<const ELEMENT*>(layer.x) + offset(i));
  }
  const Terms mean(layer.mean, channel, 0);
  const Terms variance(layer.variance, channel, 1);
  const Terms bias(layer.bias, channel, 0);
  Terms factor(layer.weight, channel, 1);
  const bool starts_channel = offset(0) == channel * layer.run;
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    const Value rstd = rsqrt(variance.at[c] + Value(layer.eps));
    factor.at[c] *= rstd;
    if (STATISTICS && starts_channel) {
      static_cast<Value*>(layer.saved_mean)[channel + c] = mean.at[c];
      static_cast<Value*>(layer.saved_rstd)[channel + c] = rstd;
    }
  }

#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (offset(i) >= layer.count) return;
    auto wide = items[i].Widened();
#pragma unroll
    for (int e = 0; e < VECTOR; ++e) {
      const int c = e % kChannels;
      wide.values[e] = (wide.values[e] - mean.at[c]) * factor.at[c] + bias.at[c];
    }
    Item::Narrowed(wide).Store(static_cast<ELEMENT*>(layer.y) + offset(i));
  }
}

}  // namespace hone::kernels::batchnorm
