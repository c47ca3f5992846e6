#pragma once

#include <array>
#include <string>

#include "tests/support/daemon.h"

namespace hone::test {

// Two matrices of small integers, and their product by the textbook's three loops. The sums are
// exact, so there is one right answer for each element, to the bit.
class Matmul {
 public:
  Matmul(const v1::Tensor& a, const v1::Tensor& b, const v1::Tensor& c);

  const v1::Problem& problem() const { return problem_; }
  std::array<std::string_view, 2> inputs() const { return {a_, b_}; }

  // `output` runs from the first element to the last.
  int64_t CountWrong(std::string_view output) const;

 private:
  v1::Problem problem_;
  std::string a_;
  std::string b_;
};

// Tunes, and returns a line for each candidate that was eligible and failed.
std::string FailuresOfTune(const Daemon& daemon, const v1::Query& query);

}  // namespace hone::test
