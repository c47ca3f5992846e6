// A batch normalisation's tensors, as kernels and host functions receive them.
#pragma once

#include "kernels/device/element.h"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::batchnorm {

struct Layer {
  const void* x;
  const void* mean;
  const void* variance;
  const void* weight;  // Null if the problem has none, as is the next.
  const void* bias;
  void* y;
  i64 count;  // Of x's elements.
  i64 channels;
  i64 run;  // So many neighbours in memory share a channel.
  double eps;
};

// For the references, whose y is f64.
template <typename Element, typename Term>
void WriteExactElement(const Layer& layer, i64 index) {
  const auto term = [&](const void* terms, double absent) -> double {
    const i64 channel = index / layer.run % layer.channels;
    return terms == nullptr ? absent : Widen(static_cast<const Term*>(terms)[channel]);
  };
  const double centred = Widen(static_cast<const Element*>(layer.x)[index]) - term(layer.mean, 0);
  static_cast<double*>(layer.y)[index] =
      centred / sqrt(term(layer.variance, 1) + layer.eps) * term(layer.weight, 1) +
      term(layer.bias, 0);
}

}  // namespace hone::batchnorm
