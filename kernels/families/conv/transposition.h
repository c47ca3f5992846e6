// What the kernel that changes a tensor's layout is told.
#pragma once

#include "kernels/families/conv/window.h"

namespace hone::kernels::conv {

inline constexpr int kTransposedSide = 64;  // A block copies so many points by so many channels.

struct Transposition {
  const void* from;
  void* to;
  Layout from_layout, to_layout;
  Raster points;
  int point_count;
  int from_channels;
  int to_channels;  // Those beyond from_channels become zeros.
  Divisor channel_tiles;
};

}  // namespace hone::kernels::conv
