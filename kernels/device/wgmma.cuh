// Warpgroup matrix multiplication from shared memory.
//
// An instruction lists each of its up to 128 accumulators, and inline assembly cannot take a list
// whose length is a template parameter. So the accumulators are PTX registers with names, a100
// and so on, and the list is text that is built at compile time. That gives every width that the
// hardware has from one definition.
#pragma once

#include "kernels/device/geometry.h"
#include "kernels/device/prelude.cuh"

namespace hone {

// Which of an operand's dimensions is contiguous in memory.
enum class Major { kK, kMn };

// An MN-major tile is a row of boxes, each 64 of m or n by kTileK. In either layout, 64 more of m
// or n lie this much further on.
inline constexpr int kBoxBytes = kTileK * kSwizzleBytes;

// Describes the 16 values of k that start at `16 * step` in a tile with the 128-byte swizzle.
template <Major kMajor>
u64 Descriptor(SharedAddress tile, int step) {
  constexpr u64 kLeadingOffset = kMajor == Major::kK ? 1 : kBoxBytes / 16;
  constexpr u64 kStrideOffset = kSwizzlePeriod / 16;
  constexpr int kStepBytes = kMajor == Major::kK ? 16 * 2 : 16 * kSwizzleBytes;
  const u32 low = ((tile & 0x3ffff) >> 4) + step * (kStepBytes >> 4) + (kLeadingOffset << 16);
  return low | kStrideOffset << 32 | u64{1} << 62;
}

// Accumulators are numbered from here, so that all their names have one length.
inline constexpr int kFirstRegister = 100;

// The text "a100,a101,..." for kCount registers, as the plain array that an asm statement's "C"
// operand must be. The list of positions doubles until it covers the text, and the rest is blank.
template <int kFirst, int kCount, int... kAt>
struct RegisterList {
  static constexpr char kText[] = {(kAt >= 5 * kCount - 1 ? ' '
                                    : kAt % 5 == 0        ? 'a'
                                    : kAt % 5 == 1        ? '0' + (kFirst + kAt / 5) / 100
                                    : kAt % 5 == 2        ? '0' + (kFirst + kAt / 5) / 10 % 10
                                    : kAt % 5 == 3        ? '0' + (kFirst + kAt / 5) % 10
                                                          : ',')...,
                                   '\0'};
};
template <int kFirst, int kCount, int... kAt>
  requires(sizeof...(kAt) < 5 * kCount)
struct RegisterList<kFirst, kCount, kAt...>
    : RegisterList<kFirst, kCount, kAt..., (int{sizeof...(kAt)} + kAt)...> {};

template <typename Element>
constexpr char kPtxType[] = "f16";
template <>
constexpr char kPtxType<Bf16>[] = "bf16";

// The accumulators of one warpgroup: kBlocks blocks of 64 rows by kColumns, in f32.
//
// A thread holds kColumns / 2 of each block. Its value i lies in row 16 * warp + lane / 4
// + 8 * (i / 2 % 2) and column 8 * (i / 4) + 2 * (lane % 4) + i % 2.
template <typename Element, int kBlocks, int kColumns>
class Accumulators {
  static_assert(kColumns % 8 == 0 && kColumns <= 256, "wgmma has widths of 8 to 256 in steps of 8");
  static_assert(kSame<Element, F16> || kSame<Element, Bf16>, "operands have 16 bits");

 public:
  // Must come first in the kernel, and once.
  static __forceinline__ void Declare() {
    asm volatile(".reg .f32 a<%0>;" ::"n"(Register(kBlocks, 0)));
  }

  // Begins adding the product of one stage's tiles, or replacing the sums with it.
  template <Major kMajorA, Major kMajorB>
  static __forceinline__ void Multiply(SharedAddress a, SharedAddress b, bool add) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < kTileK / 16; ++step) {
      Unroll<kBlocks>([&](auto block) {
        asm volatile(
            "{ .reg .pred add; setp.ne.u32 add, %5, 0;"
            "  wgmma.mma_async.sync.aligned.m64n%0k16.f32.%1.%1 {%2}, %3, %4, add, 1, 1, %6, %7; "
            "}" ::"n"(kColumns),
            "C"(kPtxType<Element>),
            "C"(RegisterList<Register(block, 0), kColumns / 2, 0, 1, 2, 3, 4>::kText),
            "l"(Descriptor<kMajorA>(a + block * kBoxBytes, step)),
            "l"(Descriptor<kMajorB>(b, step)), "r"(u32{add || step > 0}),
            "n"(int{kMajorA == Major::kMn}), "n"(int{kMajorB == Major::kMn})
            : "memory");
      });
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  // Waits until all but the newest kPending calls of Multiply have finished.
  template <int kPending>
  static __forceinline__ void Wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  }

  template <int kBlock, int kIndex>
  static __forceinline__ float Get() {
    float value;
    asm volatile("mov.f32 %0, a%1;" : "=f"(value) : "n"(Register(kBlock, kIndex)));
    return value;
  }

 private:
  static constexpr int Register(int block, int index) {
    return kFirstRegister + block * kColumns / 2 + index;
  }
};

}  // namespace hone
