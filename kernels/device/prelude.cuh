// The few utilities that kernels need. NVRTC has no standard library.
#pragma once

#include "kernels/device/element.h"

namespace hone {

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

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

inline int Lane() { return threadIdx.x % 32; }

// The shuffle tells the compiler that the value is the same across the warp.
inline int Warp() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one lane of a converged warp, and always the same one.
inline bool ElectOne() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

inline int ClusterRank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

}  // namespace hone
