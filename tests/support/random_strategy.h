// Seeded choices for property tests. Catch2's --rng-seed does not change them.
#pragma once

#include <random>

#include "tests/support/rig.h"

namespace hone::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  bool OneIn(int64_t count) { return Below(count) == 0; }

  template <typename T>
  T Of(std::initializer_list<T> values) {
    return values.begin()[Below(std::ssize(values))];
  }

 private:
  std::mt19937_64 random_;
};

// A family's own parameters, beside those of the kernel, with the values to draw from.
using Extras = std::map<std::string, std::vector<int64_t>>;

// A GPU strategy of that name which can serve the instance, whether or not a search would try it.
// `packs` is the family's highest value of the parameter `pack`. The test fails if there is none,
// unless random_refusals.h expects that.
std::optional<v1::Strategy> RandomStrategy(Dice& dice, const ProblemInstance& instance,
                                           const std::string& name, int packs,
                                           const Extras& extras = {});

// The instance's default, and `count` draws from its space.
Candidates DefaultAndRandom(Dice& dice, const ProblemInstance& instance, int count = 1);

// Row-major in order, and half of the time with gaps or a poor alignment.
v1::Tensor RandomLines(Dice& dice, v1::DType dtype, const std::vector<int64_t>& shape);

}  // namespace hone::test
