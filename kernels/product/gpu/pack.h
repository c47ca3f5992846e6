// Padding before multiplying: a step that copies factors into the workspace, where their lines are
// aligned, and run the way that the tensor cores want.
#pragma once

#include "base/status.h"
#include "kernels/product/product.h"

namespace hone::kernels::product {

// The bits of a strategy's parameter `pack`.
inline constexpr int kPackA = 1;
inline constexpr int kPackB = 2;

// The factors whose lines are not already as packing would leave them.
int FactorsToPack(const Product& product);

// Adds the step, and returns the product that is left to do.
StatusOr<Product> AddPacking(v1::Plan& plan, Product product, int factors);

}  // namespace hone::kernels::product
