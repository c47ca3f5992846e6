#pragma once

#include "tuning/family/registry.h"

namespace hone {

// A smaller problem of the same form, on which the CPU's strategies for a large one are checked and
// timed. A CPU takes seconds for what a GPU does in a millisecond, and a tune runs it hundreds of
// times. Thread-safe.
class Proxy {
 public:
  // None if the problem is small enough, is not the CPU's, or has no size that its family lets go.
  static std::optional<Proxy> Of(const ProblemInstance& whole);

  const ProblemInstance& instance() const { return instance_; }

  // How many times as much work the whole problem is.
  double growth() const { return growth_; }

  // How many times as long the strategy is expected to take for the whole problem.
  double GrowthOf(const v1::Strategy& strategy) const;

 private:
  Proxy(const ProblemInstance& whole, ProblemInstance instance);

  ProblemInstance instance_;
  double growth_;
  Family::Estimator on_whole_;
  Family::Estimator on_proxy_;
};

}  // namespace hone
