// A row operation's tensors, as kernels and host functions receive them.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels::rows {

// Those up to kL2Norm map a row to a row, and the rest reduce it to one element.
enum class Function {
  kSoftmax,
  kLogSoftmax,
  kLayerNorm,
  kRmsNorm,
  kL2Norm,
  kSum,
  kMean,
  kMin,
  kMax,
  kArgMin,
  kArgMax
};

constexpr bool IsMap(Function f) { return f <= Function::kL2Norm; }
constexpr bool IsSoftmax(Function f) { return f <= Function::kLogSoftmax; }
constexpr bool HasStatistics(Function f) {
  return f == Function::kLayerNorm || f == Function::kRmsNorm;
}
constexpr bool IsExtreme(Function f) { return f >= Function::kMin; }
constexpr bool GivesIndex(Function f) { return f >= Function::kArgMin; }
constexpr bool SeeksLeast(Function f) { return f == Function::kMin || f == Function::kArgMin; }

struct Line {
  void* data;  // Null if the problem has no such tensor.
  i64 stride;

  template <typename Element>
  Element& At(i64 column) const {
    return static_cast<Element*>(data)[column * stride];
  }
};

struct Table {
  Line x, weight, bias, y;  // Of x and y, the first row.
  i64 rows;
  i64 columns;
  double eps;
  void* mean = nullptr;  // Like the next, one accumulator for each row; null unless it is wanted.
  void* rstd = nullptr;

  // A norm may first add a residual to x. That has x's strides, and their sum has y's.
  void* residual = nullptr;
  void* sum = nullptr;

  // With an i64 target for each row, a softmax becomes the gradient of that row's cross-entropy.
  void* target = nullptr;
  void* loss = nullptr;  // One accumulator for each row.
  i64 ignored = 0;       // A row with this target counts for nothing.
};

// The dimensions that number the rows, innermost first. Those that one stride walks are one.
struct RowOrder {
  static constexpr int kMostRank = 7;

  struct Offsets {
    i64 x, y;  // In elements.
  };

  int rank;
  i64 sizes[kMostRank];        // NOLINT(modernize-avoid-c-arrays): device code has no std::array.
  Offsets strides[kMostRank];  // NOLINT(modernize-avoid-c-arrays)

  // A kernel passes the rank as a constant.
  constexpr Offsets Of(i64 row, int known_rank) const {
    Offsets offsets{0, 0};
    for (int i = 0; i < known_rank; ++i) {
      const i64 place = i + 1 < known_rank ? row % sizes[i] : row;
      offsets = {offsets.x + place * strides[i].x, offsets.y + place * strides[i].y};
      if (i + 1 < known_rank) row /= sizes[i];
    }
    return offsets;
  }
};

}  // namespace hone::kernels::rows
