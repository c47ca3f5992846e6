// What the steps around a narrower problem do, on the host and on the GPU.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels::precision {

inline constexpr int kConvertThreads = 256;
inline constexpr int kConvertEach = 8;
inline constexpr int kQuantiseLines = 32;  // Of a block, which has a warp for each.

struct Conversion {
  enum Kind : i64 { kNarrow, kWiden, kQuantise };

  Kind kind;
  i64 count;  // Of elements: in all, or for kQuantise in a line.
  i64 lines = 0;
  i64 line_stride = 0;  // These two are the f32 tensor's.
  i64 element_stride = 0;
  i64 pitch = 0;  // Of the i8 lines.
  float* wide = nullptr;
  void* narrow = nullptr;
  float* scales = nullptr;  // One for each line.

  float At(i64 line, i64 index) const { return wide[line * line_stride + index * element_stride]; }
};

// These bits sort as magnitudes do, with NaN last, so a line's NaN reaches its scale.
inline u32 MagnitudeBits(float x) { return BitsOf(x) & 0x7fffffff; }

inline i8 Quantised(float x, float largest) {
  const float level = x / largest * 127;
  return level == level ? static_cast<i8>(level + (level < 0 ? -0.5F : 0.5F)) : i8{0};
}

}  // namespace hone::kernels::precision
