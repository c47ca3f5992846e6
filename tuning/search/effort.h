// How much a tune may spend.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/numbers.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

// The caller's limits. Neither ends a tune before it has a strategy to answer with.
struct Budget {
  std::optional<Seconds> time;
  std::optional<size_t> evaluations;
};

// What a level asks for.
struct Effort {
  size_t most;        // Candidates in all.
  size_t patience;    // Candidates after the last gain.
  double near_limit;  // The search stops within this share of the hardware's limit.
  int race_samples;   // A race that has not settled by then is a tie.
  Seconds race_time;
};

// A larger space has more to hide, so patience grows with its root.
inline Effort EffortOf(v1::Level level, size_t space) {
  const auto root = std::clamp<size_t>(std::lround(std::sqrt(space)), 16, 150);
  switch (level) {
    case v1::LEVEL_MINIMAL: return {4, SIZE_MAX, 0, 16, Seconds(0.05)};
    case v1::LEVEL_EXTENSIVE: return {16 * root, 4 * root, 0, 128, Seconds(0.5)};
    case v1::LEVEL_FULL: return {SIZE_MAX, SIZE_MAX, 0, 256, Seconds(1)};
    default: return {4 * root, root, 0.02, 64, Seconds(0.1)};
  }
}

}  // namespace hone
