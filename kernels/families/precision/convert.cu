// Between f32 and f16.
#include "kernels/families/precision/conversion.h"

namespace hone::kernels::precision {

template <typename From, typename To>
__forceinline__ void Convert(const From* from, To* to, i64 count) {
  const i64 first = i64{blockIdx.x} * kConvertThreads * kConvertEach + threadIdx.x;
  From values[kConvertEach];
#pragma unroll
  for (int i = 0; i < kConvertEach; ++i) {
    if (first + i * kConvertThreads < count) values[i] = from[first + i * kConvertThreads];
  }
#pragma unroll
  for (int i = 0; i < kConvertEach; ++i) {
    if (first + i * kConvertThreads < count)
      Narrow(Widen(values[i]), to[first + i * kConvertThreads]);
  }
}

extern "C" __global__ void __launch_bounds__(kConvertThreads)
    hone_precision_convert(const Conversion job) {
  F16* const halves = static_cast<F16*>(job.narrow);
  if (job.kind == Conversion::kNarrow) return Convert(job.wide, halves, job.count);
  Convert(halves, job.wide, job.count);
}

}  // namespace hone::kernels::precision
