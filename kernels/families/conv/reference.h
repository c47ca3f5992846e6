#pragma once

#include "kernels/families/conv/convolution.h"
#include "tuning/family/family.h"

namespace hone::kernels::conv {

inline constexpr const char* kReferenceFunction = "conv_reference";

Reference ReferenceFor(const Convolution& given, v1::DeviceKind kind);

// The CPU's reference. Its arguments are an ExactCall, the Window and the v1::DType.
void RunReference(std::span<void* const> arguments);

}  // namespace hone::kernels::conv
