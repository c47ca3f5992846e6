#pragma once

#include "kernels/device/element.h"

namespace hone::kernels {

// Divides numbers below 2^31 with a multiplication that the host has prepared. A GPU's own division
// takes some hundred cycles, which a short kernel spends before its first load.
struct Divisor {
  u32 value = 1;
  u32 multiplier = 1;
  u32 shift = 0;

  // From 1 to 2^31.
  static constexpr Divisor Of(i64 value) {
    u32 shift = 0;
    while (i64{1} << shift < value) ++shift;
    const i64 multiplier = (((i64{1} << shift) - value) << 32) / value + 1;
    return {static_cast<u32>(value), static_cast<u32>(multiplier), shift};
  }

  friend constexpr u32 operator/(u32 n, const Divisor& d) {
    return (static_cast<u32>(u64{n} * d.multiplier >> 32) + n) >> d.shift;
  }
  friend constexpr u32 operator%(u32 n, const Divisor& d) { return n - n / d * d.value; }
};

}  // namespace hone::kernels
