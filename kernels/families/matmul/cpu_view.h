// A rectangle of a matrix in the host's memory.
#pragma once

#include <algorithm>

#include "kernels/device/element.h"

namespace hone::matmul {

template <typename Element>
struct View {
  Element* data = nullptr;
  i64 rows = 0;
  i64 columns = 0;
  i64 row_stride = 0;
  i64 column_stride = 0;

  Element& operator()(i64 i, i64 j) const { return data[i * row_stride + j * column_stride]; }

  // From (i, j), at most `height` by `width`. It is empty if that corner lies outside.
  View Part(i64 i, i64 j, i64 height, i64 width) const {
    if (i >= rows || j >= columns) return {};
    return {&(*this)(i, j), std::min(height, rows - i), std::min(width, columns - j), row_stride,
            column_stride};
  }

  View Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

}  // namespace hone::matmul
