// The main loop's loaders for quantised factors. The copy engine brings the values. The scales are
// too few and lie too freely for it, so a second warp copies them into the same stage.
#pragma once

#include "kernels/device/hopper/tiled_loader.cuh"
#include "kernels/device/nibbles.cuh"

namespace hone::kernels::hopper {

// Starts a copy of the first `bytes`, which may be too few or too many. The rest become zeros.
template <int kBytes>
__forceinline__ void CopySome(SharedAddress to, const void* from, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes),
               "r"(max(min(bytes, kBytes), 0))
               : "memory");
}

struct CodedOperand {
  CodedMatrix matrix;
  int lines;
  int depth;

  MappedMatrix Mapped(const TensorMap& map) const {
    return {map, matrix.values.strides.batch != 0};
  }
};

// fp8 with a scale for each step of k and each kLines lines.
template <typename Operand, int kLines, int kExtent>
struct ScaledLoader : TiledLoader<Operand, Major::kK, kExtent> {
  // A stage has a scale for so many of a tile's lines, wherever that starts.
  static constexpr int kSharing = kLines < (kExtent & -kExtent) ? kLines : kExtent & -kExtent;
  static constexpr int kScaleBytes = (kExtent / kSharing * 4 + 15) / 16 * 16;

  const CodedOperand& operand;

  __forceinline__ auto ScalesFrom(int first, int k_tile, int batch) const {
    const Matrix& scales = operand.matrix.scales;
    return
        [=, this, &scales, from = &scales.At<float>(batch, 0, k_tile)](SharedAddress to) mutable {
#pragma unroll
          for (int turn = 0; turn < kExtent / kSharing; turn += 32) {
            const int i = turn + Lane();
            const int line = first + i * kSharing;
            if (i < kExtent / kSharing)
              CopySome<4>(to + 4 * i, from + line / kLines * scales.strides.row,
                          line < operand.lines ? 4 : 0);
          }
          from += scales.strides.column;
        };
  }

  static float ScaleOf(SharedAddress scales, u32 line) {
    return Shared<float>(scales + line / kSharing * 4);
  }
};

template <typename Element, int kLines>
struct ScaledOperand : CodedOperand {
  template <int kExtent>
  ScaledLoader<Element, kLines, kExtent> LoaderOf(const TensorMap& map) const {
    return {{Mapped(map)}, *this};
  }
};

// 4-bit weights, as A. A stage has as much of k as kBoxes boxes of the other factor.
template <typename Unpacked, int kGroup, bool kHasZeros, int kBoxes, int kExtent>
struct NibbleLoader : TiledLoader<u8, Major::kK, kExtent, 1, 2 * kBoxes * kPieceBytes> {
  using Element = Unpacked;
  static constexpr int kPieces = 2 * kBoxes;  // Of a line.
  static constexpr int kGroups = (kPieces * kPieceValues + kGroup - 1) / kGroup;
  static constexpr int kZerosOffset = kGroups * kExtent * 2;
  static constexpr int kScaleBytes = kZerosOffset + (kHasZeros ? kGroups * kExtent : 0);

  const CodedOperand& operand;

  // Both have a row of the tile's lines for each group.
  __forceinline__ auto ScalesFrom(int first, int k_tile, int batch) const {
    return [=, this](SharedAddress to) mutable {
      const int group = u32(k_tile++) * (kPieces * kPieceValues) / kGroup;
      CopyRows<u16>(to, operand.matrix.scales, batch, first, group);
      if constexpr (kHasZeros)
        CopyRows<u8>(to + kZerosOffset, operand.matrix.zeros, batch, first, group);
    };
  }

  // A lane's part of a stage, for the strip that starts at `line`.
  class Strip {
   public:
    Strip() = default;

    __forceinline__ Strip(SharedAddress stage, SharedAddress scales, u32 line) {
#pragma unroll
      for (int piece = 0; piece < kPieces; piece += 2) {
        const u32 offset = ((line + Lane() % 16) * kPieces + piece + Lane() / 16) * kPieceBytes;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words_[piece][0]), "=r"(words_[piece][1]), "=r"(words_[piece + 1][0]),
                       "=r"(words_[piece + 1][1])
                     : "r"(stage + (offset ^ (offset / 128 % kPieces * 16)))
                     : "memory");
      }
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        const u32 at = i / 2 * kExtent + line + i % 2 * 8 + Lane() / 4;
        unpackers_[i / 2][i % 2] = {
            Shared<u16>(scales + 2 * at),
            kHasZeros ? Shared<u8>(scales + kZerosOffset + at) : u8{kUsualZero}};
      }
    }

    // For the two instructions that a piece is long.
    __forceinline__ void Unpack(int piece, u32 (&registers)[8]) const {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        registers[i] =
            unpackers_[piece * kPieceValues / kGroup][i % 2].Pair(words_[piece][i % 2], i / 2);
      }
    }

   private:
    u32 words_[kPieces][2];  // Of the lane's upper row, and its lower.
    Unpacker<Element> unpackers_[kGroups][2];
  };

 private:
  template <typename T>
  __forceinline__ void CopyRows(SharedAddress to, const Matrix& matrix, int batch, int first,
                                int first_group) const {
    constexpr int kInRow = kExtent * sizeof(T) / 16;
#pragma unroll 1
    for (u32 i = Lane(); i < kGroups * kInRow; i += 32) {
      const int group = first_group + i / kInRow;
      const int line = first + i % kInRow * (16 / sizeof(T));
      CopySome<16>(to + 16 * i, &matrix.At<T>(batch, 0, group) + line,
                   group * kGroup < operand.depth ? (operand.lines - line) * int{sizeof(T)} : 0);
    }
  }
};

template <typename Element, int kGroup, bool kHasZeros, int kBoxes>
struct NibbleOperand : CodedOperand {
  template <int kExtent>
  NibbleLoader<Element, kGroup, kHasZeros, kBoxes, kExtent> LoaderOf(const TensorMap& map) const {
    return {{Mapped(map)}, *this};
  }
};

}  // namespace hone::kernels::hopper
