// Warpgroup matrix multiplication from shared memory.
//
// An instruction lists each of its up to 128 accumulators, and inline assembly cannot take a list
// whose length is a template parameter. So the accumulators are PTX registers with names, acc0_0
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

struct PtxText {
  char characters[2048] = {};
  int size = 0;

  constexpr PtxText& operator<<(const char* text) {
    while (*text != '\0') characters[size++] = *text++;
    return *this;
  }
  constexpr PtxText& operator<<(int number) {
    if (number >= 10) *this << number / 10;
    characters[size++] = '0' + number % 10;
    return *this;
  }
};

// A PtxText as the plain array that an asm statement's "C" operand must be. The list of indices
// doubles until it covers the text, and the rest is blank.
template <const PtxText& kText, int... kIndices>
struct Spelled {
  static constexpr char kCharacters[] = {
      (kIndices < kText.size ? kText.characters[kIndices] : ' ')..., '\0'};
};
template <const PtxText& kText, int... kIndices>
  requires(sizeof...(kIndices) <= kText.size)
struct Spelled<kText, kIndices...>
    : Spelled<kText, kIndices..., (int{sizeof...(kIndices)} + kIndices)...> {};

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
    Unroll<kBlocks>([](auto block) {
      asm volatile(".reg .f32 acc%0_<%1>;" ::"n"(int{block}), "n"(kColumns / 2));
    });
  }

  // Begins adding the product of one stage's tiles, or replacing the sums with it.
  template <Major kMajorA, Major kMajorB>
  static __forceinline__ void Multiply(SharedAddress a, SharedAddress b, bool add) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < kTileK / 16; ++step) {
      Unroll<kBlocks>([&](auto block) {
        asm volatile(
            "{ .reg .pred add; setp.ne.u32 add, %3, 0; %0, %1, %2, add, 1, 1, %4, %5; }" ::"C"(
                Spelled<Opening<block>::kText, 0>::kCharacters),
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
    asm volatile("mov.f32 %0, acc%1_%2;" : "=f"(value) : "n"(kBlock), "n"(kIndex));
    return value;
  }

 private:
  // The instruction as far as the end of its accumulators.
  template <int kBlock>
  struct Opening {
    static constexpr PtxText kText = [] {
      const char* type = kSame<Element, F16> ? ".f16" : ".bf16";
      PtxText text;
      text << "wgmma.mma_async.sync.aligned.m64n" << kColumns << "k16.f32" << type << type;
      for (int i = 0; i < kColumns / 2; ++i)
        text << (i == 0 ? " {acc" : ",acc") << kBlock << "_" << i;
      return text << "}";
    }();
  };
};

}  // namespace hone
