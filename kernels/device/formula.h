// What becomes of a product's sums: a few typed steps, which the host interprets and for which a
// kernel is compiled.
#pragma once

#include "kernels/device/element.h"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::kernels {

inline constexpr int kMostSteps = 64;
inline constexpr int kMostTerms = 12;
inline constexpr int kMostOutputs = 3;

// A comparison gives 1 or 0. Only those and kWhere can lose a NaN.
// clang-format off
enum class Op : u16 {
  kSum, kTerm, kAlpha, kBeta, kConstant,
  kRelu, kGelu, kGeluTanh, kSilu, kSigmoid, kTanh, kErf, kExp, kLog, kSqrt, kRsqrt,
  kNegate, kAbs, kRoundToF16, kRoundToBf16, kRoundToF32,
  kAdd, kSubtract, kMultiply, kDivide, kMin, kMax, kLess, kAtMost, kEqual, kUnequal,
  kWhere,
};
// clang-format on

constexpr int OperandsOf(Op op) {
  return int{op >= Op::kRelu} + int{op >= Op::kAdd} + int{op >= Op::kWhere};
}
constexpr bool IsCurve(Op op) { return op >= Op::kGelu && op <= Op::kRsqrt; }
constexpr bool IsComparison(Op op) { return op >= Op::kLess && op <= Op::kUnequal; }

// The operands are earlier steps, and zero if there are fewer.
struct Step {
  Op op = Op::kSum;
  u16 a = 0, b = 0, c = 0;
  u64 detail = 0;  // A term's number, or the bits of a constant in f64.

  constexpr double constant() const { return __builtin_bit_cast(double, detail); }
};

// How a matrix varies over the output. A kernel that knows this loads each value once.
struct Spread {
  bool down;
  bool across;
  bool jumps;
  bool in_pairs;  // Each row is contiguous, and is whole aligned pairs of elements.
};
inline constexpr Spread kAnySpread = {true, true, true, false};

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array.
struct Formula {
  struct Term {
    int dtype;
    Spread spread;
  };
  struct Output {
    int dtype;
    int step;
    Spread spread;
  };

  int size;
  int output_count;
  int term_count;
  Output outputs[kMostOutputs];
  Term terms[kMostTerms];
  Step steps[kMostSteps];
};
// NOLINTEND(modernize-avoid-c-arrays)

// On a GPU each of these is one instruction, good to two roundings. Subnormals count as zero there.
#ifdef __CUDACC_RTC__
inline float TwoTo(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
inline float OneOver(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
inline float OneOverRoot(float x) { return rsqrtf(x); }
#else
inline float TwoTo(float x) { return exp2f(x); }
inline float OneOver(float x) { return 1 / x; }
inline float OneOverRoot(float x) { return 1 / sqrtf(x); }
#endif
inline double TwoTo(double x) { return exp2(x); }
inline double OneOver(double x) { return 1 / x; }
inline double OneOverRoot(double x) { return 1 / sqrt(x); }

// NOLINTBEGIN(modernize-use-std-numbers): device code has none.
template <typename Value>
Value Sigmoid(Value x, double scale = 1) {
  return OneOver(1 + TwoTo(x * Value(-1.4426950408889634074 * scale)));
}

// Horner's rule, from the highest power down.
template <typename... Floats>
float Polynomial(float x, float highest, Floats... lower) {
  ((highest = highest * x + lower), ...);
  return highest;
}

// The standard normal distribution's, in a third of the instructions that erff takes. The
// polynomials are minimax fits to the logarithm of the tail, and leave it within 4e-7 and 4e-8.
template <bool kForHalves>
float ChanceBelow(float x) {
  const float tail =
      TwoTo(kForHalves ? Polynomial(fabsf(x), -0.000520448433F, 0.00739746355F, -0.0525611639F,
                                    -0.459254712F, -1.15109134F, -1.0F)
                       : Polynomial(fabsf(x), -2.8347406e-06F, 3.93756454e-05F, -0.000186170597F,
                                    -0.000136959527F, 0.00706345029F, -0.0524961986F, -0.45920819F,
                                    -1.15110517F, -1.0F));
  return x > 0 ? 1 - tail : tail;
}
template <bool>
double ChanceBelow(double x) {
  return (1 + erf(x * 0.7071067811865475244)) / 2;
}

// For halves it is within 3e-5 of its value.
template <bool kForHalves, typename Value>
Value Tanh(Value x) {
  if constexpr (kForHalves) return fabsf(x) < 0x1p-7F ? x : 1 - 2 * Sigmoid(x, -2);
  return Value(tanh(x));  // NOLINT(performance-type-promotion-in-math-fn)
}

template <typename Value>
Value GeluByTanh(Value x) {
  constexpr double kScale = -1.4426950408889634074 * 1.5957691216057307118;  // 2 sqrt(2 / pi).
  return x * OneOver(1 + TwoTo(x * (Value(kScale) + Value(0.044715 * kScale) * (x * x))));
}
// NOLINTEND(modernize-use-std-numbers)

template <typename Element, typename Value>
Value RoundedTo(Value x) {
  Element element{};
  Narrow(static_cast<float>(x), element);
  return static_cast<Value>(Widen(element));
}

// NOLINTBEGIN(performance-type-promotion-in-math-fn): device code has no std::erf.
template <Op kOp, bool kForHalves, typename Value>
Value Curve(Value x) {
  if constexpr (kOp == Op::kGelu) return x * ChanceBelow<kForHalves>(x);
  if constexpr (kOp == Op::kGeluTanh) return GeluByTanh(x);
  if constexpr (kOp == Op::kSilu) return x * Sigmoid(x);
  if constexpr (kOp == Op::kSigmoid) return Sigmoid(x);
  if constexpr (kOp == Op::kTanh) return Tanh<kForHalves>(x);
  if constexpr (kOp == Op::kErf) return Value(erf(x));
  if constexpr (kOp == Op::kExp) return Value(exp(x));
  if constexpr (kOp == Op::kLog) return Value(log(x));
  if constexpr (kOp == Op::kSqrt) return Value(sqrt(x));
  if constexpr (kOp == Op::kRsqrt) return OneOverRoot(x);
}
// NOLINTEND(performance-type-promotion-in-math-fn)

template <typename Value>
bool IsNan(Value x) {
  return x != x;  // NOLINT(misc-redundant-expression): device code has no std::isnan.
}

// It passes a NaN on.
template <typename Value>
Value Larger(Value a, Value b) {
  return a > b || IsNan(a) ? a : b;
}
#if __CUDA_ARCH__ >= 800
inline float Larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <Op kOp, bool kForHalves, typename Value>
Value Unary(Value x) {
  if constexpr (IsCurve(kOp))
    return Value(Curve<kOp, kForHalves>(decltype(x * 1.0F)(x)));  // Not of an int.
  if constexpr (kOp == Op::kRelu) return Larger(x, Value{0});
  if constexpr (kOp == Op::kNegate) return -x;
  if constexpr (kOp == Op::kAbs) return x <= 0 ? 0 - x : x;
  if constexpr (kOp == Op::kRoundToF16) return RoundedTo<F16>(x);
  if constexpr (kOp == Op::kRoundToBf16) return RoundedTo<Bf16>(x);
  if constexpr (kOp == Op::kRoundToF32) return RoundedTo<float>(x);
}

template <Op kOp, typename Value>
Value Binary(Value a, Value b) {
  if constexpr (kOp == Op::kAdd) return a + b;
  if constexpr (kOp == Op::kSubtract) return a - b;
  if constexpr (kOp == Op::kMultiply) return a * b;
  if constexpr (kOp == Op::kDivide) return a / b;
  if constexpr (kOp == Op::kMin) return a < b || IsNan(a) ? a : b;
  if constexpr (kOp == Op::kMax) return Larger(a, b);
  if constexpr (kOp == Op::kLess) return static_cast<Value>(a < b);
  if constexpr (kOp == Op::kAtMost) return static_cast<Value>(a <= b);
  if constexpr (kOp == Op::kEqual) return static_cast<Value>(a == b);
  if constexpr (kOp == Op::kUnequal) return static_cast<Value>(a != b);
}

// For a step that has operands. `kForHalves` says that all outputs have 16 bits.
template <Op kOp, bool kForHalves = false, typename Value>
Value Apply(Value a, [[maybe_unused]] Value b, [[maybe_unused]] Value c) {
  if constexpr (OperandsOf(kOp) == 1) return Unary<kOp, kForHalves>(a);
  if constexpr (OperandsOf(kOp) == 2) return Binary<kOp>(a, b);
  if constexpr (kOp == Op::kWhere) return a != 0 ? b : c;
}

}  // namespace hone::kernels
