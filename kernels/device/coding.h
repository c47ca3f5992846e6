// Quantised factors, on the host and on the GPU. docs/quantised.md has the formats.
#pragma once

#include "kernels/device/matrix.h"

namespace hone::kernels {

// A line of 4-bit values comes in pieces of so many, each four words. A lane of the tensor cores
// needs one word of a piece, and gets two neighbours from it with a shift and a mask.
inline constexpr int kPieceValues = 32;
inline constexpr int kPieceBytes = 16;
inline constexpr int kUsualZero = 8;

// So many of k share one of fp8's scales, and in a weight as many lines.
inline constexpr int kBlockSide = 128;

// A, or the transpose of B, so that k runs along the rows of all three matrices.
struct CodedMatrix {
  Matrix values;    // For 4 bits, its columns are bytes.
  Matrix scales;    // Null if the factor is plain.
  Matrix zeros;     // Of 4 bits, and perhaps null.
  int line_shift;   // The logarithms of how many lines share a scale,
  int depth_shift;  // and how much of k.
  int has_nibbles;

  template <typename Scale>
  const Scale& ScaleAt(i64 batch, i64 line, i64 k) const {
    return scales.At<Scale>(batch, line >> line_shift, k >> depth_shift);
  }

  int ZeroAt(i64 batch, i64 line, i64 k) const {
    return zeros.data == nullptr ? kUsualZero : zeros.At<u8>(batch, line, k >> depth_shift) % 16;
  }

  // Element is the type of the values, or for 4 bits that of their scales.
  template <typename Element>
  float Decode(i64 batch, i64 line, i64 k) const {
    if constexpr (sizeof(Element) == 2) {
      if (has_nibbles != 0) {
        const i64 byte = k / kPieceValues * kPieceBytes + k % 8 * 2 + k / 16 % 2;
        const int value = values.At<u8>(batch, line, byte) >> (k / 8 % 2 * 4) & 15;
        Element weight{};
        Narrow(static_cast<float>(value - ZeroAt(batch, line, k)) *
                   Widen(ScaleAt<Element>(batch, line, k)),
               weight);
        return Widen(weight);
      }
    }
    const auto value = static_cast<float>(Widen(values.At<Element>(batch, line, k)));
    return scales.data == nullptr ? value : value * ScaleAt<float>(batch, line, k);
  }
};

}  // namespace hone::kernels
