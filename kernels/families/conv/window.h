// A convolution's geometry, as kernels and host functions receive it.
#pragma once

#include "kernels/device/divisor.h"

namespace hone::kernels::conv {

// Depth, height and width. A convolution with fewer has leading ones of length 1.
inline constexpr int kAxes = 3;

// What is computed: y, or the gradient of x or of w. The two that are read then include y's
// gradient.
enum class Pass { kForward, kDataGradient, kWeightGradient };

struct Axis {
  int in = 1;
  int out = 1;
  int taps = 1;
  int stride = 1;
  int pad = 0;
  int dilation = 1;
};

// An image or a filter, and a place in it.
struct Point {
  int outer;
  int at[kAxes];  // NOLINT(modernize-avoid-c-arrays): device code has no std::array.
};

// The strides of x, w or y, in elements.
struct Layout {
  i64 outer;
  i64 axes[kAxes];  // NOLINT(modernize-avoid-c-arrays)
  i64 channel;

  constexpr i64 At(const Point& point, i64 c) const {
    return point.outer * outer + point.at[0] * axes[0] + point.at[1] * axes[1] +
           point.at[2] * axes[2] + c * channel;
  }
};

// Numbers the points of images of one size, in row-major order.
struct Raster {
  Divisor sizes[kAxes];  // NOLINT(modernize-avoid-c-arrays)

  constexpr Point operator[](u32 index) const {
    const u32 line = index / sizes[2];
    const u32 plane = line / sizes[1];
    return {static_cast<int>(plane / sizes[0]),
            {static_cast<int>(plane % sizes[0]), static_cast<int>(line % sizes[1]),
             static_cast<int>(index % sizes[2])}};
  }
};

// Pixels, channels, and a filter's elements each number less than 2^31.
struct Window {
  int images;
  int groups;
  int in_channels;  // Of one group.
  int out_channels;
  Axis axes[kAxes];  // NOLINT(modernize-avoid-c-arrays)
  Layout x, w, y;

  constexpr i64 Count(int Axis::* field) const {
    return i64{axes[0].*field} * (axes[1].*field) * (axes[2].*field);
  }

  constexpr Raster RasterOf(int Axis::* field) const {
    const auto side = [&](int i) { return Divisor::Of(axes[i].*field > 0 ? axes[i].*field : 1); };
    return {{side(0), side(1), side(2)}};
  }

  // To the next point in row-major order.
  constexpr void Advance(int Axis::* field, Point& point) const {
    for (int i = kAxes - 1; i >= 0; --i) {
      if (++point.at[i] < axes[i].*field) return;
      point.at[i] = 0;
    }
    ++point.outer;
  }

  // From an output pixel to the input under a tap of its window. False if that is padding.
  constexpr bool MoveToInput(Point& pixel, const Point& tap) const {
    for (int i = 0; i < kAxes; ++i) {
      pixel.at[i] = pixel.at[i] * axes[i].stride - axes[i].pad + tap.at[i] * axes[i].dilation;
      if (pixel.at[i] < 0 || pixel.at[i] >= axes[i].in) return false;
    }
    return true;
  }
};

}  // namespace hone::kernels::conv
