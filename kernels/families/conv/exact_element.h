// The reference's sums, for the host and the GPU: each pass straight from its definition.
#pragma once

#include "kernels/families/conv/window.h"
#include "kernels/product/exact_formula.h"
#include "kernels/product/exact_sum.h"

namespace hone::kernels::conv {

// The two tensors that are read, and how the result is laid out.
struct ExactCall {
  const void* first;
  const void* second;
  i64 points;  // Of the result, which has `channels` at each.
  int channels;
  int terms;  // Of one element's sum.
  Pass pass;
  Raster result_points, term_points;
  Divisor term_channels;
};

// Adds the terms `first`, `first + step` and so on of the element at a point and channel.
template <typename Element>
double PartialSum(const ExactCall& call, const Window& v, const Point& point, int channel,
                  u32 first, u32 step) {
  const auto value = [](const void* data, i64 offset) -> double {
    return Widen(static_cast<const Element*>(data)[offset]);
  };
  const bool of_data = call.pass == Pass::kDataGradient;
  const bool of_weights = call.pass == Pass::kWeightGradient;
  const int group = of_weights ? point.outer / v.out_channels
                               : channel / (of_data ? v.in_channels : v.out_channels);
  product::ExactSum<Element> sum;
  // NOLINTNEXTLINE(modernize-use-integer-sign-comparison): device code has no std::cmp_less.
  for (u32 term = first; term < static_cast<u32>(call.terms); term += step) {
    const Point other = call.term_points[term / call.term_channels];
    const int inner = static_cast<int>(term % call.term_channels);
    Point x = of_weights ? other : point;
    Point y = x;
    Point w = of_weights ? point : other;
    bool inside = true;
    for (int i = 0; i < kAxes; ++i) {
      const Axis& axis = v.axes[i];
      const int shift = w.at[i] * axis.dilation - axis.pad;
      if (of_data) y.at[i] = (x.at[i] - shift) / axis.stride;
      const int reached = y.at[i] * axis.stride + shift;
      inside = inside && (of_data ? reached == x.at[i] && y.at[i] >= 0 && y.at[i] < axis.out
                                  : reached >= 0 && reached < axis.in);
      x.at[i] = reached;
    }
    if (!inside) continue;
    if (of_weights) {
      sum.Add(value(call.first, v.x.At(x, group * v.in_channels + channel)),
              value(call.second, v.y.At(y, w.outer)));
    } else if (of_data) {
      w.outer = group * v.out_channels + inner;
      sum.Add(value(call.first, v.y.At(y, w.outer)),
              value(call.second, v.w.At(w, channel % v.in_channels)));
    } else {
      w.outer = channel;
      sum.Add(value(call.first, v.x.At(x, group * v.in_channels + inner)),
              value(call.second, v.w.At(w, inner)));
    }
  }
  return sum.Value();
}

inline i64 ResultOffset(const ExactCall& call, const Window& v, const Point& point, int channel) {
  if (call.pass == Pass::kForward) return v.y.At(point, channel);
  return (call.pass == Pass::kDataGradient ? v.x : v.w).At(point, channel);
}

}  // namespace hone::kernels::conv
