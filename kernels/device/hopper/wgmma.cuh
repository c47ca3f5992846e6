// Warpgroup matrix multiplication from shared memory.
//
// An instruction lists each of its up to 128 accumulators, and inline assembly cannot take a list
// whose length is a template parameter. So the accumulators are PTX registers with names, a100
// and so on, and the list is text that is built at compile time. That gives every width that the
// hardware has from one definition.
#pragma once

#include "kernels/device/hopper/geometry.h"
#include "kernels/device/prelude.cuh"

namespace hone::kernels::hopper {

// Only tiles of 16-bit elements can be MN-major. One is a row of boxes, each 64 of m or n by 64 of
// k. In either layout, 64 more of m or n lie this much further on.
inline constexpr int kBoxBytes = 64 * kSwizzleBytes;
inline constexpr int kStepBytes = 32;  // Of k, in one instruction.

// Describes one instruction's step of a tile with the 128-byte swizzle.
template <Major kMajor>
u64 Descriptor(SharedAddress tile, int step) {
  constexpr u64 kLeadingOffset = kMajor == Major::kK ? 1 : kBoxBytes / 16;
  constexpr u64 kStrideOffset = kSwizzlePeriod / 16;
  constexpr int kStride = kMajor == Major::kK ? kStepBytes : 16 * kSwizzleBytes;
  const u32 low = ((tile & 0x3ffff) >> 4) + step * (kStride >> 4) + (kLeadingOffset << 16);
  return low | kStrideOffset << 32 | u64{1} << 62;
}

// Accumulators are numbered from here, so that all their names have one length.
inline constexpr int kFirstRegister = 100;

// A character of the text "a100,a101,..." for the registers `first` to `end`. Blanks follow it.
constexpr char InNames(int first, int end, int at) {
  const int name = first + at / 5;
  const int characters[] = {'a', '0' + name / 100, '0' + name / 10 % 10, '0' + name % 10,
                            name + 1 < end ? ',' : ' '};
  return name < end ? characters[at % 5] : ' ';
}

// That text for 16 registers, as the plain array that an asm statement's "C" operand must be. NVRTC
// would take a sixth of a kernel's time to expand a pack of all its characters.
#define HONE_FIVE(i)                                                                    \
  InNames(kFirst, kEnd, i), InNames(kFirst, kEnd, i + 1), InNames(kFirst, kEnd, i + 2), \
      InNames(kFirst, kEnd, i + 3), InNames(kFirst, kEnd, i + 4)
#define HONE_TWENTY(i) HONE_FIVE(i), HONE_FIVE(i + 5), HONE_FIVE(i + 10), HONE_FIVE(i + 15)
template <int kFirst, int kEnd>
constexpr char kNames[] = {HONE_TWENTY(0), HONE_TWENTY(20), HONE_TWENTY(40), HONE_TWENTY(60), 0};
template <int kFirst, int kEnd>
  requires(kFirst >= kEnd)
constexpr char kNames<kFirst, kEnd>[] = "";

// The operands that end an instruction: signs for floats, and transpositions for those of 16 bits.
template <typename Element, Major kMajorA, Major kMajorB>
constexpr char kOptions[] = ",1,1";
template <Major kMajorA, Major kMajorB>
constexpr char kOptions<i8, kMajorA, kMajorB>[] = "";
template <typename Element, Major kMajorA, Major kMajorB>
  requires(sizeof(Element) == 2)
constexpr char kOptions<Element, kMajorA, kMajorB>[] = {
    ',', '1', ',', '1', ',', '0' + (kMajorA == Major::kMn), ',', '0' + (kMajorB == Major::kMn), 0};

// The accumulators of one warpgroup: kBlocks blocks of 64 rows by kColumns. Each warp holds one
// strip of each block.
template <typename A, typename B, int kBlocks, int kColumns>
class Accumulators {
  static_assert(kColumns % 8 == 0 && kColumns <= 256, "wgmma has widths of 8 to 256 in steps of 8");

 public:
  using Sum = Accumulator<A>;
  using Strips = Sum[kBlocks][kColumns / 2];

  // Must come first in the kernel, and once.
  static __forceinline__ void Declare() {
    asm volatile(".reg .b32 a<%0>;" ::"n"(Register(kBlocks, 0)));
  }

  // Begins adding the product of one stage's tiles, or replacing the sums with it.
  template <Major kMajorA, Major kMajorB>
  static __forceinline__ void Multiply(SharedAddress a, SharedAddress b, bool add) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < kSwizzleBytes / kStepBytes; ++step) {
      Unroll<kBlocks>([&](auto block) {
        constexpr int kFirst = Register(decltype(block){}, 0);
        constexpr int kEnd = kFirst + kColumns / 2;
        asm volatile(
            "{ .reg .pred add; setp.ne.u32 add, %7, 0;"
            "  wgmma.mma_async.sync.aligned.m64n%0k%1.%2.%3.%4 {%9%10%11%12%13%14%15%16}, %5, %6, "
            "add%8; }" ::"n"(kColumns),
            "n"(int{kStepBytes / sizeof(A)}), "C"(kPtxType<Sum>), "C"(kPtxType<A>),
            "C"(kPtxType<B>), "l"(Descriptor<kMajorA>(a + block * kBoxBytes, step)),
            "l"(Descriptor<kMajorB>(b, step)), "r"(u32{add || step > 0}),
            "C"(kOptions<A, kMajorA, kMajorB>), "C"(kNames<kFirst, kEnd>),
            "C"(kNames<kFirst + 16, kEnd>), "C"(kNames<kFirst + 32, kEnd>),
            "C"(kNames<kFirst + 48, kEnd>), "C"(kNames<kFirst + 64, kEnd>),
            "C"(kNames<kFirst + 80, kEnd>), "C"(kNames<kFirst + 96, kEnd>),
            "C"(kNames<kFirst + 112, kEnd>)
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

  // The compiler makes no copy as long as the strips stay as they are, or Forget follows.
  static __forceinline__ void Read(Strips& strips) {
    Unroll<kBlocks * kColumns / 8>([&](auto four) {
      constexpr int kAt = 4 * decltype(four){};
      constexpr int kName = Register(0, kAt);
      u32* const to = reinterpret_cast<u32*>(&strips) + kAt;
      asm volatile("mov.b32 %0, a%4; mov.b32 %1, a%5; mov.b32 %2, a%6; mov.b32 %3, a%7;"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "n"(kName), "n"(kName + 1), "n"(kName + 2), "n"(kName + 3));
    });
  }

  // To the compiler, even a Multiply that replaces the sums reads them, so an epilogue could reuse
  // none of their registers. A value from nowhere ends their life, and takes no instruction.
  // CUDA 12's ptxas needs a real one, or it serialises the multiplies (C7515).
  static __forceinline__ void Forget() {
    Unroll<kBlocks * kColumns / 4>([&](auto pair) {
      constexpr int kName = Register(0, 2 * decltype(pair){});
      if constexpr (__CUDACC_VER_MAJOR__ < 13) {
        asm volatile("mov.b32 a%0, 0; mov.b32 a%1, 0;" ::"n"(kName), "n"(kName + 1));
      } else {
        asm volatile("{ .reg .b32 any<2>; mov.b32 a%0, any0; mov.b32 a%1, any1; }" ::"n"(kName),
                     "n"(kName + 1));
      }
    });
  }

 private:
  static constexpr int Register(int block, int index) {
    return kFirstRegister + block * kColumns / 2 + index;
  }
};

}  // namespace hone::kernels::hopper
