// Unpacks 4-bit weights in registers, two at a time.
#pragma once

#include "kernels/device/coding.h"
#include "kernels/device/prelude.cuh"

namespace hone::kernels {

// For one group of a line. A nibble in the low bits of a constant is that constant plus the nibble,
// so no conversion is needed. Taking the zero away is exact, and the scale then rounds once.
template <typename Element>
class Unpacker {
  static_assert(sizeof(Element) == 2, "4-bit weights become f16 or bf16");

 public:
  Unpacker() = default;
  Unpacker(u16 scale, u32 zero)
      : scale_(scale * kInBoth), zero_((zero & 15) * kInBoth | kOffsets) {}

  // The t-th word of a piece gives its values 8 * octet + 2 * t, and the next.
  __forceinline__ u32 Pair(u32 word, int octet) const {
    constexpr u32 kMinusOnes = (kSame<Element, F16> ? 0xbc00 : 0xbf80) * kInBoth;
    u32 raised;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;"  // (a & b) | c
        : "=r"(raised)
        : "r"(word >> 4 * octet), "n"(15 * kInBoth), "n"(kOffsets));
    return Fma(Fma(zero_, kMinusOnes, raised), scale_, 0x8000 * kInBoth);
  }

 private:
  static constexpr u32 kInBoth = 0x10001;
  static constexpr u32 kOffsets = (kSame<Element, F16> ? 0x6400 : 0x4300) * kInBoth;  // 1024, 128.

  // Before compute capability 9.0, this is bf16's only arithmetic.
  static __forceinline__ u32 Fma(u32 a, u32 b, u32 c) {
    asm("fma.rn.%3x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c), "C"(kPtxType<Element>));
    return a;
  }

  u32 scale_, zero_;
};

// A piece on its way from global memory. One that is not wanted gives zeros.
template <typename Element>
struct PieceFetch {
  uint4 words = {};
  u16 scale = 0;
  u8 zero = kUsualZero;

  PieceFetch() = default;

  __forceinline__ PieceFetch(const CodedMatrix& matrix, int batch, int line, int k, bool wanted) {
    if (!wanted) return;
    words = __ldcs(reinterpret_cast<const uint4*>(&matrix.values.At<u8>(batch, line, 0)) +
                   k / kPieceValues);
    scale = matrix.ScaleAt<u16>(batch, line, k);
    if (matrix.zeros.data != nullptr)
      zero = matrix.zeros.At<u8>(batch, line, k >> matrix.depth_shift);
  }

  // Eight neighbours.
  __forceinline__ uint4 Take(int octet) const {
    const Unpacker<Element> unpacker(scale, zero);
    return {unpacker.Pair(words.x, octet), unpacker.Pair(words.y, octet),
            unpacker.Pair(words.z, octet), unpacker.Pair(words.w, octet)};
  }
};

}  // namespace hone::kernels
