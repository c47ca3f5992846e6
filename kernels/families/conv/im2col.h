#pragma once

#include "kernels/families/conv/window.h"

namespace hone::kernels::conv {

// How the main loops' readers find the windows, which are the rows of their A.
struct Im2col {
  Raster outputs, taps;
  Divisor tap_length;  // How much of k a tap has, in the reader's own unit.
  int in_channels;
  int out_channels;
  Axis axes[kAxes];  // NOLINT(modernize-avoid-c-arrays): device code has no std::array.

  // Where the first tap of an output pixel's window lies in the input, or in its padding.
  constexpr Point CornerOf(u32 pixel) const {
    Point point = outputs[pixel];
    for (int i = 0; i < kAxes; ++i) point.at[i] = point.at[i] * axes[i].stride - axes[i].pad;
    return point;
  }

  // How far a tap lies from there. Beyond the last tap, `outer` is not zero.
  constexpr Point ReachOf(u32 tap) const {
    Point point = taps[tap];
    for (int i = 0; i < kAxes; ++i) point.at[i] *= axes[i].dilation;
    return point;
  }
};

// For threads that fetch the windows themselves.
struct Windows {
  const void* x;
  Layout layout;
  Im2col im2col;
};

}  // namespace hone::kernels::conv
