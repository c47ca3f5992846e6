// Which tensors and attributes a matmul takes, and what it gives.
#pragma once

#include <array>

#include "base/status.h"
#include "hone/v1/problem.pb.h"
#include "kernels/product/coding.h"

namespace hone::kernels::matmul {

// The roles of inputs that say how to read the factors, and are no terms of the output.
inline constexpr auto kReadingRoles =
    std::to_array<std::string_view>({"block_scale_a", "block_scale_b", "block_zero_b", "offsets"});

// The roles are a, b, their scales, and then addend and bias or else an epilogue's inputs.
// This checks that they go together, and respells the problem as Roles::Settle does.
Status SettleRoles(v1::Problem& problem);

// Takes a problem whose roles are settled.
Roles RolesOf(const v1::Problem& problem);

// The same, for A or for B.
product::CodedSlots SlotsOfFactor(const Roles& roles, bool of_b);

// B as far as the product's shape and type go: unpacked, and one of a grouped product's matrices.
v1::Tensor LogicalB(const v1::Problem& problem);

// NumPy's rules for `a @ b`: a vector gains a dimension, and leading dimensions broadcast.
StatusOr<std::vector<int64_t>> OutputShape(const v1::Tensor& a, const v1::Tensor& b);

// The types that the output can have, the default first.
StatusOr<std::vector<v1::DType>> OutputTypes(v1::DType a, v1::DType b, bool scaled);

// Checks the types and shapes of the inputs that follow A and B.
Status CheckTerms(const v1::Problem& problem);

}  // namespace hone::kernels::matmul
