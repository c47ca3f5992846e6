// A matmul as a workload file writes it: "m=16 n=4096 k=4096 dtype=bf16 layout=nt bias=true".
#pragma once

#include "base/status.h"
#include "kernels/product/product.h"

namespace hone::kernels::matmul {

// Replaces the attributes that give sizes, types and layouts with the inputs that they stand for.
StatusOr<v1::Problem> ExpandShorthand(v1::Problem request);

// The shorthand of a whole problem where that says all, and otherwise its tensors.
std::string LabelOf(const v1::Problem& problem, const product::Product& product);

}  // namespace hone::kernels::matmul
