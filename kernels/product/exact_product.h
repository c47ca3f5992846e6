// The reference for any Product. It sums in f64, and writes f64.
#pragma once

#include <span>

#include "hone/v1/verdict.pb.h"
#include "kernels/product/product.h"

namespace hone::kernels::product {

inline constexpr const char* kExactFunction = "exact_product";

// Appends its step. `exact` is the product `given`, with outputs of f64.
void AddExactProduct(v1::Plan& plan, const Product& given, const Product& exact,
                     const v1::Argument& bounding, v1::DeviceKind kind);

// A family that does so lists this among its host functions.
void RunExactProduct(std::span<void* const> arguments);

}  // namespace hone::kernels::product
