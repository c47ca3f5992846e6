// The products that models are served with: quantised, grouped, or both.
#pragma once

#include "tests/support/random_strategy.h"

namespace hone::test {

// A matmul with up to `rows` rows, and about `longest` columns and depth at most.
v1::Problem RandomServedProduct(Dice& dice, int64_t rows, int64_t longest);

v1::Problem RandomExperts(Dice& dice, int64_t tokens, int64_t longest);

}  // namespace hone::test
