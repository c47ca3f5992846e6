// Matrices as kernels and host functions receive them.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels {

// In elements. A stride of zero repeats a matrix, a row or a column.
struct Strides {
  i64 batch;
  i64 row;
  i64 column;

  constexpr i64 At(i64 b, i64 i, i64 j) const { return b * batch + i * row + j * column; }
  constexpr Strides Transposed() const { return {batch, column, row}; }
};

struct Matrix {
  void* data;
  Strides strides;

  template <typename Element>
  Element& At(i64 b, i64 i, i64 j) const {
    return static_cast<Element*>(data)[strides.At(b, i, j)];
  }
};

}  // namespace hone::kernels
