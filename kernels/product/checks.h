#pragma once

#include <vector>

#include "hone/worker/check.pb.h"
#include "kernels/product/product.h"

namespace hone::kernels::product {

// How far a right kernel may be from the exact product and its terms: first on small integers, and
// then on random numbers.
std::vector<worker::Check> ChecksFor(const Product& product);

}  // namespace hone::kernels::product
