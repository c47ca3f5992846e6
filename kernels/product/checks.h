#pragma once

#include <vector>

#include "hone/worker/check.pb.h"
#include "kernels/product/product.h"

namespace hone::kernels::product {

// How far a right kernel may be from the exact product and its terms: first on small integers, and
// then on random numbers.
std::vector<worker::Check> ChecksFor(const Product& product);

// The Bounding that such checks need of a reference, whose outputs have so many elements. Its plan
// gets the scalar for that.
v1::Argument AddBounding(v1::Plan& reference, const Product& product, int64_t elements);

// Gives a reference's kernel the constants FORMULA and BOUNDS.
void SetExactFormula(const Product& product, v1::KernelStep& kernel);

}  // namespace hone::kernels::product
