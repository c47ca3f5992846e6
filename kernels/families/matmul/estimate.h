#pragma once

#include "kernels/families/common/guesses.h"
#include "kernels/families/matmul/product.h"
#include "tuning/problem/tensor.h"

namespace hone::matmul {

// For reading the factors and writing the output once.
inline double MemoryUs(const Product& product) {
  const Shape& s = product.shape;
  const auto bytes = [&](const Buffer& buffer, const Strides& strides, int64_t elements) {
    return static_cast<double>((strides.batch == 0 ? 1 : s.batch) * elements) *
           ElementBytes(buffer.dtype);
  };
  return (product.window_bytes.value_or(bytes(product.a, s.a, s.m * s.k)) +
          bytes(product.b, s.b, s.k * s.n) + bytes(product.c, s.c, s.m * s.n)) /
         kMemoryBytesPerUs;
}

}  // namespace hone::matmul
