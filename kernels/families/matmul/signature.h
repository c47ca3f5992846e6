// Which tensors and attributes a matmul takes, and what it gives.
#pragma once

#include "base/status.h"
#include "hone/v1/problem.pb.h"
#include "kernels/common/roles.h"

namespace hone::kernels::matmul {

// The roles are a, b, scale_a and scale_b, and then addend and bias or else an epilogue's inputs.
// This checks that they go together, and respells the problem as Roles::Settle does.
Status SettleRoles(v1::Problem& problem);

// Takes a problem whose roles are settled.
Roles RolesOf(const v1::Problem& problem);

// NumPy's rules for `a @ b`: a vector gains a dimension, and leading dimensions broadcast.
StatusOr<std::vector<int64_t>> OutputShape(const v1::Tensor& a, const v1::Tensor& b);

// The types that the output can have, the default first.
StatusOr<std::vector<v1::DType>> OutputTypes(v1::DType a, v1::DType b, bool scaled);

// Checks the types and shapes of the inputs that follow A and B.
Status CheckTerms(const v1::Problem& problem);

}  // namespace hone::kernels::matmul
