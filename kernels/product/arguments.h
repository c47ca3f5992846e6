// The parts of a product as the steps of a plan name them.
#pragma once

#include <string>

#include "kernels/common/steps.h"
#include "kernels/device/destination.h"
#include "kernels/product/product.h"

namespace hone::kernels::product {

// A plan with no steps yet. Its alpha and beta are those that candidates are checked with; an
// answer has the request's.
v1::Plan EmptyPlan(const Product& product);

// Gives a kernel the constants ELEMENT_A, ELEMENT_B, OUTPUT and FORMULA.
void SetTypes(const Product& product, v1::KernelStep& kernel);

// The fields of the product's Formula, in C++. They are all numbers.
std::string FormulaText(const Product& product);

v1::Argument MatrixArgument(const Buffer& buffer, const Strides& strides);
v1::Argument DestinationArgument(const Product& product);

// As much of that as a kernel's Fused has.
v1::Argument FusedArgument(const Product& product);

// A TensorMap whose boxes are `box_lines` of `box_bytes`, swizzled over that width.
v1::Argument MapArgument(const Lines& lines, int64_t batch, int box_bytes, int box_lines);

// For a TensorMap parameter that the kernel will not use.
v1::Argument NoMapArgument();

}  // namespace hone::kernels::product
