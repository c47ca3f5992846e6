// One output's sum from its own terms and no others, for the host and the GPU.
//
// Fast kernels add products with zeros, to fill their instructions. Such a term is harmless unless
// its other factor is not finite, and then it gives a NaN. So they sum each NaN again, here.
#pragma once

#include "kernels/families/conv/window.h"

namespace hone::kernels::conv {

// `filter` counts through all groups.
template <typename Element>
Accumulator<Element> DirectSum(const Window& v, const Element* x, const Element* w,
                               const Point& pixel, int filter) {
  const int first = filter / v.out_channels * v.in_channels;
  Accumulator<Element> sum = 0;
  // A true NaN ends the sum, which keeps a tensor that is full of them fast.
  // NOLINTNEXTLINE(misc-redundant-expression): device code has no std::isnan.
  for (Point tap{filter, {}}; tap.outer == filter && sum == sum; v.Advance(&Axis::taps, tap)) {
    Point input = pixel;
    const bool inside = v.MoveToInput(input, tap);
    for (int c = 0; inside && c < v.in_channels; ++c)
      sum += Widen(x[v.x.At(input, first + c)]) * Widen(w[v.w.At(tap, c)]);
  }
  return sum;
}

}  // namespace hone::kernels::conv
