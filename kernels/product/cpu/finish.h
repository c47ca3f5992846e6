// Turns a row of sums into outputs, by interpreting a formula.
#pragma once

#include <span>
#include <variant>

#include "kernels/device/destination.h"

namespace hone::kernels::product {

// Some neighbours in one row of a product, from `column` on.
struct SumRow {
  std::variant<std::span<float>, std::span<double>> sums;
  i64 batch;
  i64 row;
  i64 column;
};

void WriteRow(const Formula& formula, const Destination& to, const SumRow& row);

}  // namespace hone::kernels::product
