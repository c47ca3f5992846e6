// The reference, for the host and the GPU: each function straight from its definition, in f64.
#pragma once

#include "kernels/families/rows/table.h"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::kernels::rows {

// Writes a row of a row-major y, and any further outputs. `crew` shares the work: it has `first`
// and `step` for the columns of this thread, and Fold(value, combine), which gives every thread the
// combination of all their values.
template <typename Element, typename Crew>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its lambdas are the notation.
void WriteExactRow(Function f, const Table& table, const RowOrder& order, i64 row,
                   const Crew& crew) {
  const auto element = [&, start = order.Of(row, order.rank).x](const void* all, i64 i) {
    return Widen(static_cast<const Element*>(all)[start + i * table.x.stride]);
  };
  const auto x = [&](i64 i) -> double {
    if (table.residual == nullptr) return element(table.x.data, i);
    Element rounded{};
    Narrow(element(table.x.data, i) + element(table.residual, i), rounded);
    return Widen(rounded);
  };
  const auto over_row = [&](double start, const auto& combine, const auto& term) {
    for (i64 i = crew.first; i < table.columns; i += crew.step) start = combine(start, term(i));
    return crew.Fold(start, combine);
  };
  const auto sum = [&](const auto& term) {
    return over_row(0, [](double a, double b) { return a + b; }, term);
  };
  const auto least = [&](const auto& term) {
    return over_row(kInfinity<double>, [](double a, double b) { return b < a ? b : a; }, term);
  };
  const auto n = static_cast<double>(table.columns);
  auto* const y = static_cast<double*>(table.y.data);
  const auto write = [&](const auto& result) {
    for (i64 i = crew.first; i < table.columns; i += crew.step) {
      const double weight = table.weight.data != nullptr ? Widen(table.weight.At<Element>(i)) : 1.0;
      const double bias = table.bias.data != nullptr ? Widen(table.bias.At<Element>(i)) : 0.0;
      y[row * table.columns + i] = result(i) * weight + bias;
      if (table.sum != nullptr) static_cast<double*>(table.sum)[row * table.columns + i] = x(i);
    }
  };

  // The checks' inputs are too small to overflow, and their targets are columns or ignored.
  if (table.target != nullptr) {
    const i64 target = static_cast<const i64*>(table.target)[row];
    const bool counts = target != table.ignored;
    const double total = sum([&](i64 i) { return exp(x(i)); });
    write([&](i64 i) { return counts ? exp(x(i)) / total - (i == target ? 1 : 0) : 0; });
    if (crew.first == 0)
      static_cast<double*>(table.loss)[row] = counts ? log(total) - x(target) : 0;
  } else if (IsSoftmax(f)) {
    const double total = sum([&](i64 i) { return exp(x(i)); });
    write([&](i64 i) { return f == Function::kSoftmax ? exp(x(i)) / total : x(i) - log(total); });
  } else if (IsMap(f)) {
    const double centre = f == Function::kLayerNorm ? sum(x) / n : 0;
    const double squares = sum([&](i64 i) { return (x(i) - centre) * (x(i) - centre); });
    const double scale =
        f == Function::kL2Norm ? fmax(sqrt(squares), table.eps) : sqrt(squares / n + table.eps);
    write([&](i64 i) { return (x(i) - centre) / scale; });
    if (crew.first == 0 && table.mean != nullptr) static_cast<double*>(table.mean)[row] = centre;
    if (crew.first == 0 && table.rstd != nullptr) static_cast<double*>(table.rstd)[row] = 1 / scale;
  } else {
    const double sign = SeeksLeast(f) ? 1 : -1;
    double result = IsExtreme(f) ? sign * least([&](i64 i) { return sign * x(i); }) : sum(x);
    if (GivesIndex(f))
      result = least([&](i64 i) { return x(i) == result ? static_cast<double>(i) : n; });
    if (crew.first == 0) y[row] = f == Function::kMean ? result / n : result;
  }
}

}  // namespace hone::kernels::rows
