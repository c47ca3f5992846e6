// Turns a block of sums into outputs, by interpreting a formula.
#pragma once

#include <variant>

#include "kernels/device/destination.h"
#include "kernels/product/cpu/view.h"

namespace hone::kernels::product {

// Its corner in the product is at `top` and `left`.
struct SumBlock {
  std::variant<View<float>, View<double>> sums;
  i64 batch;
  i64 top;
  i64 left;
};

// For `to.more`, the product's rows are counted from `first_row`.
void WriteBlock(const Formula& formula, const Destination& to, const SumBlock& block,
                i64 first_row = 0);

}  // namespace hone::kernels::product
