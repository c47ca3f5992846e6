#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// Problems of `matmuls`: with biases, with a gate, or with neither.
v1::Problem RandomSiblings(Dice& dice, int64_t longest);

}  // namespace hone::test
