// What becomes of a product's sums, on the host and on the GPU:
//
//   output = activation(alpha * scale_a * scale_b * sum + beta * addend + bias)
#pragma once

#include "kernels/device/matrix.h"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::kernels {

enum class Activation { kNone, kRelu, kGelu, kGeluTanh, kSilu };

// How a term varies over the output. A kernel that knows this loads each value once.
enum class Spread { kAbsent, kUniform, kDown, kAcross, kBoth };

// Which parts of the formula there are. A kernel is compiled for one.
struct Fusion {
  bool alpha = false;
  Spread scale_a = Spread::kAbsent;
  Spread scale_b = Spread::kAbsent;
  Spread addend = Spread::kAbsent;
  Spread bias = Spread::kAbsent;
  Activation activation = Activation::kNone;

  bool operator==(const Fusion&) const = default;
};

// x / (1 + exp(-y))
template <typename Value>
Value TimesSigmoid(Value x, Value y) {
#ifdef __CUDACC_RTC__
  if constexpr (kSame<Value, float>) return __fdividef(x, 1 + __expf(-y));
#endif
  return static_cast<Value>(x / (1 + exp(-y)));
}

template <typename Value>
Value Activate(Activation activation, Value x) {
  if (activation == Activation::kRelu) return x < 0 ? 0 : x;
  if constexpr (!kSame<Value, int>) {
    constexpr auto kRootOfHalf = Value(0.7071067811865475244);
    constexpr auto kTwiceRootOfTwoOverPi = Value(1.5957691216057307118);
    // NOLINTNEXTLINE(performance-type-promotion-in-math-fn): device code has no std::erf.
    if (activation == Activation::kGelu) return x / 2 * Value(1 + erf(x * kRootOfHalf));
    if (activation == Activation::kGeluTanh)
      return TimesSigmoid(x, kTwiceRootOfTwoOverPi * x * (1 + Value(0.044715) * x * x));
    if (activation == Activation::kSilu) return TimesSigmoid(x, x);
  }
  return x;
}

// The scales are f32, and the other terms have the output's type. The addend may be the output.
struct Destination {
  Matrix output;
  i64 rows;
  i64 columns;
  Matrix scale_a, scale_b, addend, bias;
  double alpha;
  double beta;

  // The value, not yet rounded, of the element that has this sum.
  template <typename Element>
  Accumulator<Element> Finish(const Fusion& fusion, Accumulator<Element> sum, i64 batch, i64 row,
                              i64 column) const {
    using Value = Accumulator<Element>;
    const auto term = [&]<typename Stored>(Stored, const Matrix& matrix, Spread spread) {
      const bool down = spread == Spread::kDown || spread == Spread::kBoth;
      const bool across = spread == Spread::kAcross || spread == Spread::kBoth;
      return Value(Widen(matrix.At<Stored>(batch, down ? row : 0, across ? column : 0)));
    };
    Value factor = fusion.alpha ? Value(alpha) : 1;
    if (fusion.scale_a != Spread::kAbsent) factor *= term(float{}, scale_a, fusion.scale_a);
    if (fusion.scale_b != Spread::kAbsent) factor *= term(float{}, scale_b, fusion.scale_b);
    Value value = factor * sum;
    // As in BLAS, a beta of zero keeps even a NaN out.
    if (fusion.addend != Spread::kAbsent && Value(beta) != 0)
      value += Value(beta) * term(Element{}, addend, fusion.addend);
    if (fusion.bias != Spread::kAbsent) value += term(Element{}, bias, fusion.bias);
    return Activate(fusion.activation, value);
  }

  template <typename Element>
  void Write(const Fusion& fusion, Accumulator<Element> sum, i64 batch, i64 row, i64 column) const {
    Narrow(Finish<Element>(fusion, sum, batch, row, column),
           output.At<Element>(batch, row, column));
  }
};

// The usual epilogue: a Destination whose parts are known to the compiler.
template <typename Element, Fusion kFusion>
struct Fused : Destination {
  static constexpr bool kKeepsSums = kFusion == Fusion{};

  Accumulator<Element> operator()(Accumulator<Element> sum, i64 batch, i64 row, i64 column) const {
    return Finish<Element>(kFusion, sum, batch, row, column);
  }
};

}  // namespace hone::kernels
