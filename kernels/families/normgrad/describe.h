#pragma once

#include "kernels/families/normgrad/backward.h"
#include "tuning/family/family.h"

namespace hone::kernels::normgrad {

inline constexpr const char* kOfLayerNorm = "layernorm_backward";
inline constexpr const char* kOfRmsNorm = "rmsnorm_backward";

StatusOr<Description> Describe(const v1::Problem& request);

// Takes a problem that Describe returned.
Scaling ScalingOf(const v1::Problem& problem);

// A problem in the terms that its strategies think in. Its slots are dy, x, any mean, rstd and any
// weight; then dx and the totals.
struct Task {
  Backward backward;  // With no addresses yet.
  v1::DType dtype;
  bool centred;  // It is layernorm's.
  bool weighted;
  int widest_vector;  // In bytes.

  // The outputs that are sums down the columns: the weight's gradient, and the bias's.
  int totals() const { return weighted ? 1 + int{centred} : 0; }
  int rstd_slot() const { return 2 + int{centred}; }
  int dx_slot() const { return rstd_slot() + 1 + int{weighted}; }
  int workspace_slot() const { return dx_slot() + 1 + totals(); }
  v1::Argument BackwardArgument() const;
};

// Takes a problem that Describe returned.
Task TaskOf(const v1::Problem& problem);

}  // namespace hone::kernels::normgrad
