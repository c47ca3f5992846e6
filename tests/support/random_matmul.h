// Seeded products and strategies for property tests.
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

// Any types, terms, layouts, pitches, offsets and batches. No side is longer than `longest`.
v1::Problem RandomMatmul(Dice& dice, int64_t longest);

// A GPU strategy of that name which can serve the subject, whether or not a search would try it.
std::optional<v1::Strategy> RandomStrategy(Dice& dice, const Subject& subject,
                                           const std::string& name);

// The cases of the GPU's property test. Catch2's --rng-seed does not change them.
std::vector<Candidates> RandomCases(const v1::Environment& gpu, int first_seed = 0, int count = 80);

}  // namespace hone::test
