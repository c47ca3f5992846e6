// The sizes and strides of a product, as kernels and host functions receive them.
#pragma once

#include "kernels/device/matrix.h"

namespace hone::kernels::product {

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

}  // namespace hone::kernels::product
