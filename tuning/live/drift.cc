#include "tuning/live/drift.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr double kWellAbove = 1.25;  // A power limit alone costs up to 1.18.
constexpr int kMostDoublings = 12;

}  // namespace

bool Drift::Add(double duration_us, int earlier_alarms) {
  block_.push_back(duration_us);
  if (std::ssize(block_) < (level_us_ == 0 ? 2 * kBlock : kBlock)) return false;
  std::ranges::sort(block_);
  const auto quarter = [&](size_t count) { return block_[block_.size() * count / 4]; };
  if (level_us_ == 0) level_us_ = quarter(2);
  slow_ = quarter(1) > kWellAbove * level_us_ ? slow_ + 1 : 0;
  quick_ = quarter(2) * kWellAbove < level_us_ ? quick_ + 1 : 0;
  evidence_ = slow_ > 0 ? evidence_ + std::max(1, std::ilogb(quarter(1) / level_us_)) : 0;
  const bool alarm =
      slow_ >= kPatience && evidence_ >= kPatience << std::min(earlier_alarms, kMostDoublings);
  if (alarm || quick_ >= kPatience) {
    level_us_ = quarter(2);
    slow_ = quick_ = evidence_ = 0;
  }
  block_.clear();
  return alarm;
}

}  // namespace hone
