// Element types for host and device code alike. CUDA's own headers would add a third to the time
// that NVRTC takes for a kernel.
#pragma once

#ifndef __CUDACC_RTC__
#include <bit>
#endif

namespace hone::kernels {

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned;
using u16 = unsigned short;
using u8 = unsigned char;
using i8 = signed char;

struct F16 {
  u16 bits;
};
struct Bf16 {
  u16 bits;
};
struct E4m3 {
  u8 bits;
};
struct E5m2 {
  u8 bits;
};
// An f32 in memory that is rounded to 10 bits of fraction before it is multiplied.
struct Tf32 {
  float value;
};

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

template <typename Element>
constexpr bool kIsFp8 = kSame<Element, E4m3> || kSame<Element, E5m2>;

// Which of an operand's dimensions is contiguous in memory.
enum class Major { kK, kMn };

// Widen gives the type in which an element's sums are kept. Narrow rounds to nearest, ties to even.
inline float Widen(float x) { return x; }
inline double Widen(double x) { return x; }
inline float Widen(Tf32 x) { return x.value; }
inline int Widen(i8 x) { return x; }
inline int Widen(int x) { return x; }
inline i64 Widen(i64 x) { return x; }
inline void Narrow(int x, i8& out) { out = static_cast<i8>(x); }
inline void Narrow(int x, int& out) { out = x; }
inline void Narrow(float x, float& out) { out = x; }
inline void Narrow(double x, double& out) { out = x; }

#ifdef __CUDACC_RTC__

inline float Widen(Bf16 x) { return __uint_as_float(u32{x.bits} << 16); }
inline float Widen(F16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
inline void Narrow(float x, F16& out) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out.bits) : "f"(x)); }
inline u32 BitsOf(float x) { return __float_as_uint(x); }

#else

inline float Widen(Bf16 x) { return std::bit_cast<float>(u32{x.bits} << 16); }
// A cast would be a call for each element, and this vectorises. A subnormal is the normal number
// with its fraction, less that number's leading one.
inline float Widen(F16 x) {
  const u32 exponent = x.bits >> 10 & 31;
  const u32 rebias = 112 + u32{exponent == 0} + 112 * u32{exponent == 31};
  const auto normal = std::bit_cast<float>(((x.bits & 0x7fffU) << 13) + (rebias << 23));
  const auto leading = std::bit_cast<float>(u32{exponent == 0} * (113U << 23));
  return std::bit_cast<float>(std::bit_cast<u32>(normal - leading) | (x.bits & 0x8000U) << 16);
}
inline u32 BitsOf(float x) { return std::bit_cast<u32>(x); }
// Here a cast would also need GCC 12's runtime. Adding a half rounds to a subnormal's last place.
inline void Narrow(float x, F16& out) {
  const u32 magnitude = BitsOf(x) & 0x7fffffff;
  u32 bits = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  if (magnitude < BitsOf(0x1p-14F)) bits = BitsOf(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
  if (magnitude >= BitsOf(0x1p16F)) bits = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  out.bits = static_cast<u16>((BitsOf(x) >> 16 & 0x8000) | bits);
}

#endif

inline void Narrow(float x, Bf16& out) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(out.bits) : "f"(x));
#else
  const u32 bits = BitsOf(x);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  out.bits = static_cast<u16>(is_nan ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}

// An e4m3's fields, put into an f16's, stand for a 256th of its value.
inline float Widen(E4m3 x) {
  const int fields = (x.bits & 0x7f) == 0x7f ? 0x7fff : (x.bits & 0x7f) << 7;
  return 256 * Widen(F16{static_cast<u16>((x.bits & 0x80) << 8 | fields)});
}
inline float Widen(E5m2 x) { return Widen(F16{static_cast<u16>(x.bits << 8)}); }

// Only the inputs of checks are made so. These round toward zero, and take values in range.
inline void Narrow(float x, E4m3& out) {
  F16 half{};
  Narrow(x / 256, half);
  out.bits = static_cast<u8>((half.bits >> 8 & 0x80) | (half.bits >> 7 & 0x7f));
}
inline void Narrow(float x, E5m2& out) {
  F16 half{};
  Narrow(x, half);
  out.bits = static_cast<u8>(half.bits >> 8);
}

template <typename Value>
constexpr Value kInfinity = static_cast<Value>(__builtin_bit_cast(float, 0x7f800000));

template <typename Value>
constexpr Value kNotANumber = static_cast<Value>(__builtin_bit_cast(float, 0x7fc00000));

template <typename Element>
using Accumulator = decltype(Widen(Element{}));

// Whether a v1::DType has an element type here: a float, i8 or i32.
constexpr bool IsElement(int dtype) {
  return (dtype >= 1 && dtype <= 5) || dtype == 7 || dtype == 14 || dtype == 15;
}

// Calls `visit` with a value of that type. Whoever accepts a tensor must have refused any other.
template <typename Visit>
auto WithElement(int dtype, Visit visit) {
#ifndef __CUDACC_RTC__
  if (!IsElement(dtype)) __builtin_trap();
#endif
  switch (dtype) {
    case 1: return visit(F16{});
    case 2: return visit(Bf16{});
    case 3: return visit(float{});
    case 5: return visit(i8{});
    case 7: return visit(int{});
    case 14: return visit(E4m3{});
    case 15: return visit(E5m2{});
    default: return visit(double{});
  }
}

// The same, for the floats of 16 bits or more.
template <typename Visit>
auto WithFloat(int dtype, Visit visit) {
#ifndef __CUDACC_RTC__
  if (dtype < 1 || dtype > 4) __builtin_trap();
#endif
  if (dtype <= 2) return dtype == 1 ? visit(F16{}) : visit(Bf16{});
  return dtype == 3 ? visit(float{}) : visit(double{});
}

}  // namespace hone::kernels
