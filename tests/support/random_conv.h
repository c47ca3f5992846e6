#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// Any pass, type, terms and layout, with sides, filters, strides, pads and dilations that differ by
// axis. An image has about `pixels` at most, and a group `channels`.
v1::Problem RandomConv(Dice& dice, int64_t pixels, int64_t channels);

// The cases of the GPU's property test.
std::vector<Candidates> RandomConvolutions(const v1::Environment& gpu, int first_seed = 0,
                                           int count = 80);

// CheckSpreadOfNonFinites on ten random layers. Part 0 has thin ones, whose kernels pad with zero
// weights.
inline constexpr int kSpreadParts = 5;
void CheckSpreadInConvolutions(Rig& rig, int part);

}  // namespace hone::test
