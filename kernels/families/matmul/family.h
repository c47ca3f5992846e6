#pragma once

#include "tuning/family/registry.h"

namespace hone::kernels::matmul {

// The operation "matmul": NumPy's `a @ b` for f16, bf16, f32 and f64.
void Register(Registry& registry);

}  // namespace hone::kernels::matmul
