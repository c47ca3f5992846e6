#pragma once

#include "tuning/family/family.h"

namespace hone::kernels::matmul {

// Takes a problem that Describe returned.
Scaling ScalingOf(const v1::Problem& problem, const v1::Environment& cpu);

}  // namespace hone::kernels::matmul
