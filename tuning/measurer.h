#pragma once

#include <span>
#include <vector>

#include "base/status.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

// Measures the strategies of one problem on one device. Used by one thread.
class Measurer {
 public:
  virtual ~Measurer() = default;

  // Begins work that these strategies will need, such as compiling, and returns at once.
  virtual void Prepare(std::span<const v1::Strategy> strategies) = 0;

  // Verifies each strategy, then times those that pass in `samples` interleaved passes.
  // Returns one trial for each, in order. A strategy's failure is data; an error ends the tune.
  virtual StatusOr<std::vector<v1::Trial>> Measure(std::span<const v1::Strategy> strategies,
                                                   int samples) = 0;
};

}  // namespace hone
