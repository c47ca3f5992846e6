#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// Any function, type and strides, with up to about `elements`.
v1::Problem RandomRows(Dice& dice, int64_t elements);

// The cases of the GPU's property test.
std::vector<Candidates> RandomRowCases(const v1::Environment& gpu, int first_seed = 0,
                                       int count = 90);

// A batch normalisation of any order, types and alignments, with a few strategies for the device.
Candidates RandomBatchNorm(int seed, const v1::Environment& device);

// The same for a norm's backward pass.
Candidates RandomNormBackward(int seed, const v1::Environment& device);

// Every strategy's layer norm of a constant row must be zero.
void CheckConstantRows(Rig& rig, const std::string& dtype);

}  // namespace hone::test
