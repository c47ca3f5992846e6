// The reference's arithmetic, for the host and the GPU.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::kernels::product {

// A sum of products in more precision than any candidate has. f64 is that for narrower elements.
template <typename Element>
struct ExactSum {
  double sum = 0;

  void Add(double a, double b) { sum += a * b; }
  double Value() const { return sum; }
};

// For f64, the rounding error of each product and each addition is recovered and summed apart.
// Every product is written as fma, so that no compiler fuses it with an addition.
template <>
struct ExactSum<double> {
  double sum = 0;
  double error = 0;

  void Add(double a, double b) {
    const double product = fma(a, b, 0.0);
    const double next = sum + product;
    const double taken = next - sum;
    error += fma(a, b, -product) + ((sum - (next - taken)) + (product - taken));
    sum = next;
  }
  double Value() const { return error == error ? sum + error : sum; }  // An infinity has no error.
};

}  // namespace hone::kernels::product
