#pragma once

#include "tuning/family.h"

namespace hone::conv {

inline constexpr const char* kReferenceFunction = "conv_reference";

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind);

// The CPU's reference. Its arguments are an ExactCall, the Window and the v1::DType.
void RunReference(std::span<void* const> arguments);

}  // namespace hone::conv
