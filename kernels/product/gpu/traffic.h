#pragma once

#include "kernels/common/hardware.h"
#include "kernels/product/product.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::product {

// For reading the factors and writing the output once.
inline double TrafficUs(const Product& product, const Hardware& gpu) {
  const Shape& s = product.shape;
  const auto bytes = [&](const Buffer& buffer, const Strides& strides, int64_t elements) {
    return static_cast<double>((strides.batch == 0 ? 1 : s.batch) * elements) *
           ElementBytes(buffer.dtype);
  };
  return gpu.MemoryUs(product.a_bytes.value_or(bytes(product.a, s.a, s.m * s.k)) +
                      bytes(product.b, s.b, s.k * s.n) + bytes(product.c, s.c, s.m * s.n));
}

}  // namespace hone::kernels::product
