#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// Random f32 products or convolutions in each reduced precision, with the first and last guess for
// each.
std::vector<Candidates> RandomReductions(const v1::Environment& environment, bool convolutions,
                                         int count);

}  // namespace hone::test
