#pragma once

#include "tuning/family/family.h"

namespace hone::kernels::matmul {

inline constexpr const char* kReferenceFunction = "matmul_reference";

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind);

// The CPU's reference. Its arguments are A, B, the Shape, the Destination and the Formula.
void RunReference(std::span<void* const> arguments);

}  // namespace hone::kernels::matmul
