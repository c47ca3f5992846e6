#pragma once

#include <memory>

#include "tuning/family/family.h"

namespace hone::matmul {

// The operation "matmul": NumPy's `a @ b` for f16, bf16, f32 and f64.
std::unique_ptr<const Family> NewFamily();

}  // namespace hone::matmul
