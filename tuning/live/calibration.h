// Adaptive precision: the fastest that is close enough on a caller's data.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/status.h"
#include "hone/v1/problem.pb.h"

namespace hone {

// |actual - exact| / |exact| in the 2-norm. Infinite if they differ where either is not finite.
double RelativeError(std::span<const float> actual, std::span<const float> exact);

struct Rehearsal {
  double time_us;
  std::vector<float> output;
};

struct Calibration {
  v1::Precision precision = v1::PRECISION_FP32;
  double error = 0;
};

// `run` computes the caller's problem in one precision. One that has no room or no strategy is
// passed over, unless it is fp32.
StatusOr<Calibration> Calibrate(double max_error,
                                const std::function<StatusOr<Rehearsal>(v1::Precision)>& run);

// Equal for data whose largest and typical magnitudes are alike, on which rounding has a like
// effect.
std::string ScaleOf(std::span<const float> data);

}  // namespace hone
