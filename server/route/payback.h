// What a tune on a busy card costs its job, and what it may give back. The constants are an H200's.
#pragma once

#include <algorithm>
#include <optional>

namespace hone::server {

// Weighs a tune for one routed call. Times are in microseconds.
struct PaybackModel {
  double time_us;   // What it takes now.
  double limit_us;  // The least that the hardware allows.
  double calls_per_second;

  bool near_limit() const { return time_us <= kNearLimit * limit_us; }

  // How many candidates its tune may try; none for as many as the level does. A long call gets few:
  // each costs much, and time slicing blurs its samples.
  std::optional<size_t> candidates() const {
    const double affordable = kTrialsUs / TrialUs();
    if (affordable >= kUsualCandidates) return std::nullopt;
    return std::max(static_cast<size_t>(affordable), kFewestCandidates);
  }

  // What its tune may gain in each second of the job, over what that costs.
  double payback() const {
    const auto tried = static_cast<double>(candidates().value_or(kUsualCandidates));
    return calls_per_second * std::max(time_us - kNearLimit * limit_us, 0.0) /
           (tried * TrialUs() + kReferenceRuns * limit_us);
  }

 private:
  static constexpr double kNearLimit = 1.15;  // The best kernels come about this close.
  static constexpr size_t kUsualCandidates = 40;
  static constexpr size_t kFewestCandidates = 8;
  static constexpr double kTrialsUs = 300'000;
  static constexpr double kReferenceRuns = 200;

  double TrialUs() const { return 3000 + 12 * time_us; }  // Its waits, checks and samples.
};

}  // namespace hone::server
