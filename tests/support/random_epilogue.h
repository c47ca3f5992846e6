#pragma once

#include <vector>

#include "hone/v1/problem.pb.h"

namespace hone::test {

// Products and convolutions by turns, with epilogues that may be as ill-conditioned as they like.
std::vector<v1::Problem> RandomlyFused(int count, int64_t longest);

}  // namespace hone::test
