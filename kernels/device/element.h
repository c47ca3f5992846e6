// Element types for host and device code alike. CUDA's own headers would add a third to the time
// that NVRTC takes for a kernel.
#pragma once

#ifndef __CUDACC_RTC__
#include <bit>
#endif

namespace hone {

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned;
using u16 = unsigned short;

struct F16 {
  u16 bits;
};
struct Bf16 {
  u16 bits;
};

// Widen gives the type in which an element's sums are kept. Narrow rounds to nearest, ties to even.
inline float Widen(float x) { return x; }
inline double Widen(double x) { return x; }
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

#ifdef __aarch64__
using Half = __fp16;  // GCC 12 has no _Float16 there.
#else
using Half = _Float16;
#endif
inline float Widen(Bf16 x) { return std::bit_cast<float>(u32{x.bits} << 16); }
inline float Widen(F16 x) { return static_cast<float>(std::bit_cast<Half>(x.bits)); }
inline void Narrow(float x, F16& out) { out.bits = std::bit_cast<u16>(static_cast<Half>(x)); }
inline u32 BitsOf(float x) { return std::bit_cast<u32>(x); }

#endif

inline void Narrow(float x, Bf16& out) {
  const u32 bits = BitsOf(x);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  out.bits = static_cast<u16>(is_nan ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

template <typename Element>
using Accumulator = decltype(Widen(Element{}));

// Calls `visit` with a value of the type that a v1::DType names.
template <typename Visit>
auto WithElement(int dtype, Visit visit) {
  switch (dtype) {
    case 1: return visit(F16{});
    case 2: return visit(Bf16{});
    case 3: return visit(float{});
    default: return visit(double{});
  }
}

}  // namespace hone
