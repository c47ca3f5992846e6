#pragma once

#include "kernels/families/matmul/product.h"
#include "tuning/family/family.h"

namespace hone::matmul {

inline constexpr const char* kReferenceFunction = "matmul_reference";

std::vector<worker::Check> ChecksFor(const Product& product);

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind);

// The CPU's reference. Its arguments are A, B, the Shape, the Destination and the Formula.
void RunReference(std::span<void* const> arguments);

}  // namespace hone::matmul
