#pragma once

#include "examples/cosface/margin.h"

namespace hone::kernels::cosface {

// The reference, for one element of an f64 output. It uses only the Margin's data.
template <typename Element>
void WriteExactLogit(const Element* x, const Element* w, i64 depth, const Margin& to, i64 index) {
  const i64 row = index / to.columns;
  const i64 column = index % to.columns;
  double logit = to.labels[row] == column ? -to.margin : 0;
  for (i64 k = 0; k < depth; ++k)
    logit += double{Widen(x[row * depth + k])} * Widen(w[column * depth + k]);
  to.output.At<double>(0, row, column) = to.scale * logit;
}

}  // namespace hone::kernels::cosface
