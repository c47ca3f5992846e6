// The reference's arithmetic, for the host and the GPU.
#pragma once

#include "kernels/device/destination.h"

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

// The v1::DTypes of a problem, and its activation. The reference itself writes f64.
struct Formula {
  int a, b, terms;
  Activation activation;
};

inline double ExactValue(const void* data, int dtype, i64 index) {
  return WithElement(dtype, [&]<typename Element>(Element) -> double {
    return Widen(static_cast<const Element*>(data)[index]);
  });
}

// The textbook's formulas, apart from those that candidates use.
inline double ExactActivation(Activation activation, double x) {
  if (activation == Activation::kRelu) return x == x ? fmax(x, 0.0) : x;
  // NOLINTNEXTLINE(modernize-use-std-numbers): device code has none.
  if (activation == Activation::kGelu) return x * erfc(-x / sqrt(2.0)) / 2;
  if (activation == Activation::kGeluTanh)
    return x * (1 + tanh(sqrt(2 / acos(-1.0)) * (x + 0.044715 * x * x * x))) / 2;
  return activation == Activation::kSilu ? x * (1 + tanh(x / 2)) / 2 : x;
}

inline void WriteExactly(const Destination& d, const Formula& formula, double sum, i64 batch,
                         i64 row, i64 column) {
  constexpr int kF32 = 3;
  const auto term = [&](const Matrix& matrix, int dtype, double absent) {
    if (matrix.data == nullptr) return absent;
    return ExactValue(matrix.data, dtype, matrix.strides.At(batch, row, column));
  };
  const double x = d.alpha * term(d.scale_a, kF32, 1) * term(d.scale_b, kF32, 1) * sum +
                   d.beta * term(d.addend, formula.terms, 0) + term(d.bias, formula.terms, 0);
  d.output.At<double>(batch, row, column) = ExactActivation(formula.activation, x);
}

}  // namespace hone::kernels::product
