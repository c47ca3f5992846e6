#pragma once

#include "kernels/device/matrix.h"
#include "kernels/device/portable/reader.cuh"

namespace hone::kernels::portable {

// Where a ThreadReader finds the tiles of an operand that is a plain matrix.
//
// Its lines start, and end, on multiples of kGrain bytes. The lines of a tile span less than 4 GiB.
template <typename Element, Major kLayout, int kLineGrain>
class MatrixSource {
 public:
  using Stored = Element;
  static constexpr Major kMajor = kLayout;
  static constexpr int kGrain = kLineGrain;

  // A place in the tile. It serves for every stage.
  struct Cursor {
    u32 offset;
    int mn;
    int k;
  };

  // The matrix is `extent` by `depth`, with k along its rows. The tile starts at row `first`.
  MatrixSource(const Matrix& matrix, int extent, int depth, int batch, int first)
      : corner_(reinterpret_cast<const char*>(&matrix.At<Element>(batch, first, 0))),
        pitch_((kMajor == Major::kK ? matrix.strides.row : matrix.strides.column) * kSize),
        mn_left_(extent - first),
        k_left_(depth) {}

  Cursor Locate(u32 line, u32 element) const {
    const u32 offset = line * pitch_ + element * kSize;
    return kMajor == Major::kK ? Cursor{offset, int(line), int(element)}
                               : Cursor{offset, int(element), int(line)};
  }

  // False for a place that is beyond the matrix at every k.
  bool Reaches(const Cursor& cursor) const { return cursor.mn < mn_left_; }

  Run At(const Cursor& cursor) const {
    const char* const address = corner_ + cursor.offset;
    if constexpr (kMajor == Major::kK) return {address, (k_left_ - cursor.k) * kSize};
    return {address, cursor.k < k_left_ ? (mn_left_ - cursor.mn) * kSize : 0};
  }

  void Advance(int k) {
    corner_ += k * (kMajor == Major::kK ? kSize : pitch_);
    k_left_ -= k;
  }

 private:
  static constexpr int kSize = sizeof(Element);

  const char* corner_;
  u32 pitch_;
  int mn_left_;
  int k_left_;
};

// The usual operand. For B, it is the transpose.
template <typename Stored, Major kMajor, int kGrain>
struct MatrixOperand {
  Matrix matrix;

  template <typename Staged, u32 kStages, Reading kHow>
  __forceinline__ auto ReaderOf(const TensorMap& map, int extent, int depth, int batch,
                                int first) const {
    if constexpr (kHow.transfer == Transfer::kTma) {
      static_assert(kSame<Stored, Staged>, "TMA only copies");
      return TmaReader<Staged, kHow, kStages, kMajor>({map, matrix.strides.batch != 0}, depth,
                                                      batch, first);
    } else {
      using Source = MatrixSource<Stored, kMajor, kGrain>;
      return ThreadReader<Staged, kHow, kStages, Source>({matrix, extent, depth, batch, first});
    }
  }
};

}  // namespace hone::kernels::portable
