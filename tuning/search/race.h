#pragma once

#include <span>
#include <string>
#include <vector>

#include "hone/v1/verdict.pb.h"

namespace hone {

// A difference of less than this share is not worth a change of strategy.
inline constexpr double kTie = 0.003;

// How much longer one strategy takes than another, as the logarithm of the ratio.
struct Gap {
  double value;
  double error;  // The true gap lies within this of `value`, 99 times in 100.
};

// Compares samples pass by pass, which cancels drift, and trims the ratios, which removes spikes.
// Both trials have the same number of samples.
Gap GapOf(const v1::Trial& trial, const v1::Trial& other);

// Strategies that are sampled together. Each drops out as soon as it is clearly slower than the
// leader. Not thread-safe.
class Race {
 public:
  explicit Race(const std::vector<v1::Strategy>& entrants);

  // Takes further samples of each runner, in the order of runners().
  void Add(std::span<const v1::Trial> trials);

  // Those still in the race, with all their samples. Once they have some, the leader is first.
  const std::vector<v1::Trial>& runners() const { return runners_; }
  const v1::Trial* Runner(const std::string& strategy) const;  // Null if it is not one.

  // Those that were dropped or failed, the latest first.
  const std::vector<v1::Trial>& dropped() const { return dropped_; }

  // The runners, and then those that were dropped. These missed the later passes, so their samples
  // are scaled by how the leader's changed.
  std::vector<v1::Trial> Results() const;

  int samples() const { return samples_; }

  // No runner can be much better or worse than the leader.
  bool settled() const;

 private:
  std::vector<v1::Trial> runners_;
  std::vector<v1::Trial> dropped_;
  int samples_ = 0;
};

}  // namespace hone
