#pragma once

#include "kernels/product/exact_product.h"
#include "tuning/family/family.h"

namespace hone::kernels::matmul {

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind);

// With its outputs as a reference writes them.
v1::Problem WithExactOutputs(v1::Problem problem);

}  // namespace hone::kernels::matmul
