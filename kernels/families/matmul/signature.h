// Which tensors and attributes a matmul takes, and what it gives.
#pragma once

#include <optional>

#include "base/status.h"
#include "hone/v1/problem.pb.h"
#include "kernels/device/destination.h"

namespace hone::matmul {

// The slots of the inputs that follow A and B. Those that a problem has come in this order.
struct Roles {
  std::optional<int> scale_a, scale_b, addend, bias;
};

StatusOr<Roles> RolesOf(const v1::Problem& problem);

// NumPy's rules for `a @ b`: a vector gains a dimension, and leading dimensions broadcast.
StatusOr<std::vector<int64_t>> OutputShape(const v1::Tensor& a, const v1::Tensor& b);

// The types that the output can have, the default first.
StatusOr<std::vector<v1::DType>> OutputTypes(v1::DType a, v1::DType b, bool scaled);

// The tensor with the output's shape, and strides of zero where it is repeated.
StatusOr<v1::Tensor> Broadcast(const v1::Tensor& tensor, const v1::Tensor& output);

StatusOr<Activation> ActivationOf(const v1::Problem& problem);

// Checks the types and shapes of the inputs that follow A and B.
Status CheckTerms(const v1::Problem& problem);

}  // namespace hone::matmul
