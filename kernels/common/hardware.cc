#include "kernels/common/hardware.h"

#include <cmath>

namespace hone::kernels {
namespace {

// The ceilings of an H100 SXM. Rates of arithmetic are those of one SM.
constexpr double kH100LaunchUs = 2.75;
constexpr double kH100BytesPerSecond = 3.08e12;
constexpr double kH100F32PerSecond = 64.1e12 / 132;
constexpr double kH100WgmmaPerSecond = 971e12 / 132;

// The models err by more than a step of 19%, and a survey's noise should not reorder the guesses.
double Ratio(double time, double of_h100) {
  const double ratio = time / of_h100;
  return std::isnormal(ratio) && ratio > 0 ? std::exp2(std::round(4 * std::log2(ratio)) / 4) : 1;
}

// The time of one operation on one SM. It is infinite if the type was not measured.
double SecondsEach(const v1::Ceilings& ceilings, const char* type, int processors) {
  const auto rate = ceilings.operations_per_second().find(type);
  return rate == ceilings.operations_per_second().end() ? INFINITY : processors / rate->second;
}

}  // namespace

Hardware::Hardware(const v1::Environment& environment, const v1::Ceilings& ceilings, Refit* refit)
    : environment_(environment), refit_(refit) {
  // Up to compute capability 8.0, an SM has half as many lanes for f32.
  const double lanes = environment.compute_capability() <= 80 ? 0.5 : 1;
  launch_ = Ratio(ceilings.launch_us(), kH100LaunchUs);
  memory_ = Ratio(1 / ceilings.bytes_per_second(), 1 / kH100BytesPerSecond);
  clock_ = Ratio(SecondsEach(ceilings, "f32", processors()) * lanes, 1 / kH100F32PerSecond);
  wgmma_ = Ratio(SecondsEach(ceilings, "bf16", processors()), clock_ / kH100WgmmaPerSecond);
}

}  // namespace hone::kernels
