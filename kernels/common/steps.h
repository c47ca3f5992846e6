// What the built-in families' plans are made of.
#pragma once

#include <string>

#include "base/status.h"
#include "hone/v1/plan.pb.h"
#include "hone/v1/verdict.pb.h"

namespace hone::kernels {

// The kernel hone_FAMILY_NAME of a family's NAME.cu.
v1::KernelStep KernelNamed(std::string_view family, std::string_view name);

// The name of a type in device code. One that element.h lacks gets a name that does not compile.
std::string ElementName(v1::DType dtype);

// The address of a buffer, and `offset` bytes more.
v1::Argument PointerArgument(int slot, int64_t offset);

// Applies a strategy's `overlap` to all of its plan's steps.
Status SetOverlap(v1::Plan& plan, const v1::Strategy& strategy, const v1::Environment& gpu);

}  // namespace hone::kernels
