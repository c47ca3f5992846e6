// A batch normalisation's tensors, as kernels and host functions receive them.
#pragma once

#include "kernels/device/element.h"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::kernels::batchnorm {

struct Layer {
  const void* x;
  const void* mean;
  const void* variance;
  const void* weight;  // Null if the problem has none, as is the next.
  const void* bias;
  void* y;
  void* saved_mean;  // Like the next, one accumulator for each channel; null unless it is wanted.
  void* saved_rstd;
  i64 count;  // Of x's elements.
  i64 channels;
  i64 run;  // So many neighbours in memory share a channel.
  double eps;
};

// For the references, whose outputs are f64.
template <typename Element, typename Term>
void WriteExactElement(const Layer& layer, i64 index) {
  const i64 channel = index / layer.run % layer.channels;
  const auto term = [&](const void* terms, double absent) -> double {
    return terms == nullptr ? absent : Widen(static_cast<const Term*>(terms)[channel]);
  };
  const double centred = Widen(static_cast<const Element*>(layer.x)[index]) - term(layer.mean, 0);
  const double deviation = sqrt(term(layer.variance, 1) + layer.eps);
  static_cast<double*>(layer.y)[index] =
      centred / deviation * term(layer.weight, 1) + term(layer.bias, 0);
  if (layer.saved_mean != nullptr && index == channel * layer.run) {
    static_cast<double*>(layer.saved_mean)[channel] = term(layer.mean, 0);
    static_cast<double*>(layer.saved_rstd)[channel] = 1 / deviation;
  }
}

}  // namespace hone::kernels::batchnorm
