// Fitting the constants of the product engine's cost models to timings.
#pragma once

#include <vector>

#include "kernels/common/hardware.h"
#include "tuning/verdict/bundle.h"

namespace hone::bench {

struct CostFit {
  kernels::Hardware::Refit constants;  // Those that some timing depends on.
  size_t timings = 0;
  double error_before = 0;  // The root mean square of log(estimate / time).
  double error_after = 0;
};

// Uses the undisturbed trials of matmuls that a GPU's main loop ran alone, from a cold L2. A card's
// ceilings are those that its verdicts record, so one of them should be of f32 and one of bf16.
StatusOr<CostFit> FitCosts(const std::vector<v1::Entry>& entries);

}  // namespace hone::bench
