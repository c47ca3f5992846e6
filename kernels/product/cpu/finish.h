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

void WriteBlock(const Formula& formula, const Destination& to, const SumBlock& block);

// The same but for `output`, with its other matrices beginning at that row of that batch.
Destination StartingAt(const Formula& formula, Destination to, i64 batch, i64 row, void* output);

}  // namespace hone::kernels::product
