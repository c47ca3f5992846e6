// Highway compiles this file once for each instruction set, and picks among them at run time.
#include "kernels/measure/cpu_peak.h"

// No kernel uses vectors of unknown size, and no array can hold them.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/measure/cpu_peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hone::kernels::HWY_NAMESPACE {

double Spin() {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr int kChains = 12;  // More than the latency of two units.
  constexpr int kSteps = 50'000;
  const hn::ScalableTag<float> tag;
  volatile float opaque = 0.5F;
  const auto half = hn::Set(tag, opaque);
  hn::Vec<decltype(tag)> sums[kChains];  // NOLINT: std::array would drop the vectors' attributes.
  for (auto& sum : sums) sum = hn::Set(tag, opaque);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  for (const auto& sum : sums) opaque = hn::GetLane(sum);
  return 2.0 * kChains * kSteps * static_cast<double>(hn::Lanes(tag));
}

}  // namespace hone::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::kernels {

HWY_EXPORT(Spin);

double SpinArithmetic() { return HWY_DYNAMIC_DISPATCH(Spin)(); }

}  // namespace hone::kernels
#endif
