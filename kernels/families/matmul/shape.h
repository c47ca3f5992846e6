// The sizes and strides of a product, as kernels and host functions receive them.
#pragma once

#include "kernels/device/element.h"

namespace hone::matmul {

// In elements. A batch stride of zero repeats one matrix.
struct Strides {
  i64 batch;
  i64 row;
  i64 column;

  constexpr i64 At(i64 b, i64 i, i64 j) const { return b * batch + i * row + j * column; }
};

// C[m,n] = A[m,k] B[k,n], `batch` times.
struct Shape {
  i64 batch;
  i64 m;
  i64 n;
  i64 k;
  Strides a;
  Strides b;
  Strides c;
};

}  // namespace hone::matmul
