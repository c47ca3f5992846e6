// Kernels that keep one kind of arithmetic unit as busy as it can be.
#include "kernels/device/hopper/wgmma.cuh"
#include "kernels/measure/peak.h"

namespace hone::kernels {

extern "C" __global__ void hone_peak_f32(float* sink, int steps) {
  float sums[kPeakChains] = {};
#pragma unroll 16
  for (int step = 0; step < steps; ++step) {
    for (float& sum : sums) asm volatile("fma.rn.f32 %0, %0, %1, %1;" : "+f"(sum) : "f"(0.5f));
  }
  for (const float sum : sums) {
    if (sum < 0) *sink = sum;  // Never happens, but keeps the sums.
  }
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// Zeros draw the least power, so the clock stays at its highest.
extern "C" __global__ void __launch_bounds__(kPeakThreads, 1)
    hone_peak_wgmma(float* sink, int steps) {
  using namespace hopper;
  using Sums = Accumulators<Bf16, Bf16, 1, kPeakColumns>;
  Sums::Declare();
  __shared__ __align__(kSwizzlePeriod) u32 tile[kPeakColumns * kSwizzleBytes / 4];
  for (int i = threadIdx.x; i < sizeof tile / 4; i += blockDim.x) tile[i] = 0;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  const auto address = static_cast<SharedAddress>(__cvta_generic_to_shared(tile));
  Sums::Forget();
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    Sums::Multiply<Major::kK, Major::kK>(address, address, step > 0);
    Sums::Wait<1>();
  }
  Sums::Wait<0>();
  Sums::Strips sums;
  Sums::Read(sums);
  if (sums[0][0] != 0) *sink = 1;
}
#endif

}  // namespace hone::kernels
