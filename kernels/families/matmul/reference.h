#pragma once

#include "kernels/families/matmul/product.h"
#include "tuning/family.h"

namespace hone::matmul {

inline constexpr const char* kReferenceFunction = "matmul_reference";

// Takes a product from ProductOf.
Reference ReferenceFor(const Product& product, v1::DeviceKind kind);

// The CPU's reference. Its arguments are A, B, C, the Shape and the v1::DType.
void RunReference(std::span<void* const> arguments);

}  // namespace hone::matmul
