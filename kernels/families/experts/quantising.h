// Turns activations into fp8 with a scale for each 128 of a row, on the host and on the GPU.
#pragma once

#include "kernels/device/coding.h"

namespace hone::kernels::experts {

// All three are dense, and have whole blocks.
struct Quantising {
  const void* from;
  E4m3* values;
  float* scales;
  i64 blocks;
};

// The order of these is that of the magnitudes, with NaN last. So a NaN spoils its block's scale.
inline u32 MagnitudeBits(float value) { return BitsOf(value) & 0x7fffffff; }

inline float ScaleFor(u32 largest) {
  constexpr u32 kLeast = 0x10000000;  // Keeps the scale of zeros a normal number.
  return __builtin_bit_cast(float, largest > kLeast ? largest : kLeast) / 448;
}

// Adding a number whose last place is the result's rounds to nearest.
inline E4m3 NearestE4m3(float value) {
  constexpr u32 kLeastNormal = 121 << 23;
  const u32 exponent = BitsOf(value) & 0x7f800000;
  const auto large = __builtin_bit_cast(
      float, (exponent > kLeastNormal ? exponent : kLeastNormal) + (20 << 23) + (1 << 22));
  E4m3 nearest{};
  Narrow(value + large - large, nearest);
  return nearest;
}

}  // namespace hone::kernels::experts
