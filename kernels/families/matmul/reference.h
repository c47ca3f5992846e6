#pragma once

#include "kernels/product/product.h"
#include "tuning/family/family.h"

namespace hone::kernels::matmul {

inline constexpr const char* kReferenceFunction = "matmul_reference";

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind);

// With its outputs as a reference writes them.
v1::Problem WithExactOutputs(v1::Problem problem);

// Appends a reference's step. `exact` is the product `given`, with such outputs.
void AddExactProduct(v1::Plan& plan, const product::Product& given, const product::Product& exact,
                     const v1::Argument& bounding, v1::DeviceKind kind);

// The CPU's reference. Its arguments are A, B, the Shape, the Destination and the Formula.
void RunReference(std::span<void* const> arguments);

}  // namespace hone::kernels::matmul
