#pragma once

#include <algorithm>

namespace hone {

// What tuning a call may gain in each second of a job, over what the tune costs. Zero if the call
// is near `limit_us`, the least that the hardware allows.
inline double Payback(double time_us, double limit_us, double calls_per_second) {
  constexpr double kNearLimit = 1.15;  // The best kernels come about this close.
  constexpr double kSetUpUs = 150'000;
  constexpr double kRuns = 400;  // A tune's checks and samples, in runs of the call.
  return calls_per_second * std::max(time_us - kNearLimit * limit_us, 0.0) /
         (kSetUpUs + kRuns * time_us);
}

}  // namespace hone
