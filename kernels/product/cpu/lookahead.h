#pragma once

#include <algorithm>

#include "base/numbers.h"
#include "kernels/product/cpu/view.h"

namespace hone::kernels::product {

inline constexpr i64 kCacheLine = 64;

// Prefetches what will be packed next, a few cache lines at a time between multiplies, so that
// memory and arithmetic are busy at once.
class Lookahead {
 public:
  // Spreads the factor over so many calls of Advance. One with no contiguous lines is left alone.
  Lookahead(const Factor& factor, i64 calls) {
    const i64 size = factor.element_bytes;
    View<const char> view = factor.Transposed();
    if (factor.column_stride == size) view = view.Transposed();
    if (view.column_stride != size) return;
    row_ = view.data;
    rows_left_ = view.rows;
    length_ = view.columns * size;
    pitch_ = view.row_stride;
    lines_a_call_ = CeilDiv(rows_left_ * CeilDiv(length_, kCacheLine), std::max<i64>(calls, 1));
  }

  void Advance() {
    for (i64 i = 0; i < lines_a_call_ && rows_left_ > 0; ++i) {
      __builtin_prefetch(row_ + offset_, 0, 2);
      offset_ += kCacheLine;
      if (offset_ < length_) continue;
      __builtin_prefetch(row_ + length_ - 1, 0, 2);  // A row need not start where a line does.
      offset_ = 0;
      if (--rows_left_ > 0) row_ += pitch_;
    }
  }

 private:
  const char* row_ = nullptr;
  i64 offset_ = 0;
  i64 rows_left_ = 0;
  i64 length_ = 0;
  i64 pitch_ = 0;
  i64 lines_a_call_ = 0;
};

}  // namespace hone::kernels::product
