// Products of one A as a single launch of the Hopper main loop, whose strategies they take.
#pragma once

#include "kernels/product/main_loops.h"

namespace hone::kernels::product {

struct Siblings {
  std::vector<Job> jobs;  // Two or three. Run in turn, they give the outputs.
  // With this there are two, and one output: a curve of the first times the second. Only such
  // siblings may have groups.
  std::optional<Op> gate;
};

// All that there are, best first.
Guesses JoinedGuesses(const Siblings& siblings, const Hardware& gpu);

Status AddJoined(v1::Plan& plan, const Siblings& siblings, const v1::Environment& gpu,
                 const v1::Strategy& strategy);

}  // namespace hone::kernels::product
