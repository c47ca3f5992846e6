// Turns what was fastest for another tuner into strategies to try first.
#pragma once

#include "client/formats/recorded_space.h"
#include "tuning/family/blueprint.h"

namespace hone {

// The `count` fastest that a definition's kernels have at the problem's sizes. A parameter that a
// kernel lacks is ignored, and one that the ranking lacks gets its default, or else the first value
// that meets the conditions.
StatusOr<std::vector<v1::Strategy>> HintsFor(const Blueprint& blueprint, const v1::Problem& problem,
                                             const Ranking& ranking, size_t count);

// The `count` fastest as they stand, for a built-in operation. They have this name unless the
// ranking gives one.
std::vector<v1::Strategy> HintsNamed(const std::string& name, const Ranking& ranking, size_t count);

}  // namespace hone
