// The few utilities that kernels need. NVRTC has no standard library.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels {

template <int kValue>
struct Constant {
  constexpr operator int() const { return kValue; }
};

// Calls body(Constant<0>) to body(Constant<kCount - 1>), for indices that must be known to the
// compiler's front end, such as the names of registers.
template <int kCount, int kNext = 0, typename Body>
__forceinline__ void Unroll(const Body& body) {
  if constexpr (kNext < kCount) {
    body(Constant<kNext>{});
    Unroll<kCount, kNext + 1>(body);
  }
}

// An address in the block's shared memory, as PTX wants it.
using SharedAddress = u32;

// The start of the block's dynamic shared memory, aligned for any swizzle.
inline SharedAddress SharedMemory() {
  extern __shared__ __align__(1024) char shared[];
  return static_cast<SharedAddress>(__cvta_generic_to_shared(shared));
}

template <typename T>
T& Shared(SharedAddress address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

template <typename To, typename From>
To BitCast(const From& from) {
  return __builtin_bit_cast(To, from);
}

inline u32 Lane() { return threadIdx.x % 32; }

// The shuffle tells the compiler that the value is the same across the warp.
inline int Warp() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one lane of a converged warp, and always the same one.
inline bool ElectOne() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// A kernel whose step `overlaps` calls this before it touches global memory. It waits for the
// kernel ahead, and lets the one behind begin its own preparations.
inline void AwaitPreviousKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// How instructions name a type.
template <typename Element>
constexpr char kPtxType[] = "f32";
template <>
constexpr char kPtxType<F16>[] = "f16";
template <>
constexpr char kPtxType<Bf16>[] = "bf16";
template <>
constexpr char kPtxType<Tf32>[] = "tf32";
template <>
constexpr char kPtxType<E4m3>[] = "e4m3";
template <>
constexpr char kPtxType<E5m2>[] = "e5m2";
template <>
constexpr char kPtxType<i8>[] = "s8";
template <>
constexpr char kPtxType<int>[] = "s32";

// Two neighbours of 16 bits.
template <typename Element>
u32 RoundedPair(float left, float right) {
  u32 pair;
  asm("cvt.rn.%1x2.f32 %0, %2, %3;" : "=r"(pair) : "C"(kPtxType<Element>), "f"(right), "f"(left));
  return pair;
}

}  // namespace hone::kernels
