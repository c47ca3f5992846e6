#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// Any types, terms, layouts, pitches, offsets and batches. No side is longer than `longest`.
v1::Problem RandomMatmul(Dice& dice, int64_t longest);

// The cases of the GPU's property test.
std::vector<Candidates> RandomProducts(const v1::Environment& gpu, int first_seed = 0,
                                       int count = 80);

}  // namespace hone::test
