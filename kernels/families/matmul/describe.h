#pragma once

#include "tuning/family/family.h"

namespace hone::kernels::matmul {

// Takes two inputs, or the shorthand: m, n, k, and optionally dtype (f32), layout (nn) and batch.
StatusOr<Description> Describe(const v1::Problem& request);

}  // namespace hone::kernels::matmul
