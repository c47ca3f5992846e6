// The reference, for the host and the GPU, in f64.
#pragma once

#include "kernels/families/normgrad/backward.h"

namespace hone::kernels::normgrad {

// The lines are the rows of dx, and then the columns of any further outputs.
template <typename Element>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its lambdas are the notation.
void WriteExactLine(const Backward& b, i64 line) {
  const auto element = [](const void* all, i64 index) -> double {
    return Widen(static_cast<const Element*>(all)[index]);
  };
  const auto statistic = [](const void* all, i64 row) -> double {
    return all == nullptr ? 0 : static_cast<const Accumulator<Element>*>(all)[row];
  };
  const auto dy = [&](i64 r, i64 c) { return element(b.dy, r * b.columns + c); };
  const auto normal = [&](i64 r, i64 c) {
    return (element(b.x, r * b.columns + c) - statistic(b.mean, r)) * statistic(b.rstd, r);
  };
  const auto sum = [](i64 count, const auto& term) {
    double total = 0;
    for (i64 i = 0; i < count; ++i) total += term(i);
    return total;
  };

  if (const i64 c = line - b.rows; c >= 0) {
    if (b.dweight != nullptr)
      static_cast<double*>(b.dweight)[c] =
          sum(b.rows, [&](i64 r) { return dy(r, c) * normal(r, c); });
    if (b.dbias != nullptr)
      static_cast<double*>(b.dbias)[c] = sum(b.rows, [&](i64 r) { return dy(r, c); });
    return;
  }
  const auto slope = [&](i64 c) {
    return dy(line, c) * (b.weight == nullptr ? 1 : element(b.weight, c));
  };
  const double shift = b.mean == nullptr ? 0 : sum(b.columns, slope);
  const double stretch = sum(b.columns, [&](i64 c) { return slope(c) * normal(line, c); });
  for (i64 c = 0; c < b.columns; ++c) {
    const double common = (shift + stretch * normal(line, c)) / static_cast<double>(b.columns);
    static_cast<double*>(b.dx)[line * b.columns + c] =
        (slope(c) - common) * statistic(b.rstd, line);
  }
}

}  // namespace hone::kernels::normgrad
