#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// Any metric, type, strides and k, or the whole matrix, for up to so many queries and vectors.
v1::Problem RandomSearch(Dice& dice, int64_t queries, int64_t vectors);

// The cases of the GPU's property test.
std::vector<Candidates> RandomSearches(const v1::Environment& gpu, int first_seed = 0,
                                       int count = 60);

}  // namespace hone::test
