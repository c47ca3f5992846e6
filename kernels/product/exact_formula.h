// The reference's own way through a formula, for the host and the GPU. It uses the textbook's
// expressions in f64, and can also say how far a right kernel may be from each value.
#pragma once

#include "kernels/device/destination.h"

namespace hone::kernels::product {

// A right kernel's value is within `error` of the exact one. If that is infinite, it may be a NaN.
struct Bounded {
  double value = 0;
  double error = 0;
};

// Whether a reference writes bounds, and what it needs for that. worker::Check has the details.
struct Bounding {
  i64 offset;  // From an output's element to its bound; zero for none.
  double sum_error;
};

// NOLINTBEGIN(modernize-use-std-numbers): device code has none.
inline double Exactly(Op op, double a, double b, double c) {
  const double unordered = IsNan(a) ? a : b;
  switch (op) {
    case Op::kRelu: return IsNan(a) ? a : fmax(a, 0.0);
    case Op::kGelu: return a * erfc(-a / sqrt(2.0)) / 2;
    case Op::kGeluTanh:
      return a * (1 + tanh(sqrt(2 / acos(-1.0)) * (a + 0.044715 * a * a * a))) / 2;
    case Op::kSilu: return a * (1 + tanh(a / 2)) / 2;
    case Op::kSigmoid: return (1 + tanh(a / 2)) / 2;
    case Op::kTanh: return tanh(a);
    case Op::kErf: return erf(a);
    case Op::kExp: return exp(a);
    case Op::kLog: return log(a);
    case Op::kSqrt: return sqrt(a);
    case Op::kRsqrt: return 1 / sqrt(a);
    case Op::kNegate: return -a;
    case Op::kAbs: return fabs(a);
    case Op::kAdd: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kDivide: return a / b;
    case Op::kMin: return IsNan(unordered) ? unordered : fmin(a, b);
    case Op::kMax: return IsNan(unordered) ? unordered : fmax(a, b);
    case Op::kLess: return static_cast<double>(a < b);
    case Op::kAtMost: return static_cast<double>(a <= b);
    case Op::kEqual: return static_cast<double>(a == b);
    case Op::kUnequal: return static_cast<double>(a != b);
    case Op::kWhere: return a == 0 ? c : b;
    default: return a;  // A rounding only widens the bound.
  }
}
// NOLINTEND(modernize-use-std-numbers)

inline double DistanceBetween(double x, double y) {
  if (x == y || (IsNan(x) && IsNan(y))) return 0;
  return IsNan(x - y) ? kInfinity<double> : fabs(x - y);
}

// After so many roundings to a v1::DType, which is one of the four floats.
inline Bounded Rounded(Bounded x, int dtype, double roundings) {
  struct Format {
    double roundoff, least, most;
  };
  Format format{0x1p-24, 0x1p-126, 0x1.fep127};  // A GPU may take less than `least` for zero.
  if (dtype == 1) format = {0x1p-11, 0x1p-24, 65504};
  if (dtype == 2) format.roundoff = 0x1p-8;
  if (dtype == 4) format = {0x1p-53, 0x1p-1022, 0x1p1023};
  if (!(fabs(x.value) < kInfinity<double>) || (x.value == 0 && x.error == 0)) return x;
  const double reach = fabs(x.value) + x.error;
  if (reach > format.most) return {x.value, kInfinity<double>};
  return {x.value, x.error + roundings * format.roundoff * reach + format.least};
}

// How far the operands' errors can move a step's value. Within so small a range, the steps are
// monotonic in each operand, so it is enough to try the corners.
inline double Inherited(Op op, double value, Bounded a, Bounded b, Bounded c) {
  if (op == Op::kWhere && a.error == 0) return a.value == 0 ? c.error : b.error;
  if (a.error + b.error + c.error == kInfinity<double> ||
      (op == Op::kDivide && b.error > 0 && fabs(b.value) <= b.error))
    return IsComparison(op) ? 1 : kInfinity<double>;
  if (IsComparison(op))
    return static_cast<double>(a.error + b.error > 0 &&
                               fabs(a.value - b.value) <= a.error + b.error);
  if (op == Op::kWhere) return DistanceBetween(b.value, c.value) + fmax(b.error, c.error);
  double error = 0;
  for (int corner = 0; corner < 1 << OperandsOf(op); ++corner) {
    const double moved = Exactly(op, a.value + (corner % 2 == 0 ? a.error : -a.error),
                                 b.value + (corner / 2 == 0 ? b.error : -b.error), 0);
    error = fmax(error, DistanceBetween(moved, value));
  }
  return error;
}

// Kernels compute in the type `working`.
inline Bounded WithBound(Op op, Bounded a, Bounded b, Bounded c, int working) {
  // A curve is also off by a few roundings of its argument, and of 1.
  if (IsCurve(op)) a = Rounded(a, working, 4);
  Bounded x{Exactly(op, a.value, b.value, c.value)};
  x.error = Inherited(op, x.value, a, b, c);
  if (op >= Op::kRoundToF16 && op <= Op::kRoundToF32)
    return Rounded(x, static_cast<int>(op) - static_cast<int>(Op::kRoundToF16) + 1, 1.01);
  if (op >= Op::kGelu && op <= Op::kErf && fabs(a.value) < kInfinity<double>)
    x.error += Rounded({fmax(fabs(a.value), 1.0)}, working, 8).error;
  const bool rounds = IsCurve(op) || (op >= Op::kAdd && op <= Op::kDivide);
  return rounds ? Rounded(x, working, IsCurve(op) ? 16 : 4) : x;
}

// A term, a scalar or a constant.
inline double Given(const Step& step, const Formula& formula, const Destination& to, i64 batch,
                    i64 row, i64 column) {
  if (step.op == Op::kAlpha) return to.alpha;
  if (step.op == Op::kBeta) return to.beta;
  if (step.op == Op::kConstant)
    return formula.outputs[0].dtype == 4 ? step.constant() : static_cast<float>(step.constant());
  return WithElement(formula.terms[step.detail].dtype, [&]<typename Element>(Element) -> double {
    return Widen(to.At<Element>(static_cast<int>(step.detail), kAnySpread, batch, row, column));
  });
}

// `to` has the terms. Its outputs are f64, and have this element at `offset`.
inline void WriteExactly(const Formula& formula, const Destination& to, const Bounding& bounding,
                         double sum, i64 batch, i64 row, i64 column, i64 offset) {
  const int working = formula.outputs[0].dtype == 4 ? 4 : 3;
  Bounded values[kMostSteps];  // NOLINT(modernize-avoid-c-arrays)
#ifdef __CUDACC_RTC__
#pragma unroll
#endif
  for (int i = 0; i < formula.size; ++i) {
    const Step& step = formula.steps[i];
    const Bounded a = OperandsOf(step.op) > 0 ? values[step.a] : Bounded{};
    const Bounded b = OperandsOf(step.op) > 1 ? values[step.b] : Bounded{};
    const Bounded c = OperandsOf(step.op) > 2 ? values[step.c] : Bounded{};
    if (step.op == Op::kSum) {
      values[i] = Rounded({sum, bounding.sum_error}, working, 1);
    } else if (OperandsOf(step.op) == 0) {
      values[i] = {Given(step, formula, to, batch, row, column)};
    } else if (bounding.offset == 0) {
      values[i] = {Exactly(step.op, a.value, b.value, c.value)};
    } else {
      values[i] = WithBound(step.op, a, b, c, working);
    }
  }
  for (int i = 0; i < formula.output_count; ++i) {
    const auto& [dtype, step, spread] = formula.outputs[i];
    const Matrix& output = i == 0 ? to.output : to.more[formula.term_count + i - 1].matrix;
    double* const element = static_cast<double*>(output.data) + offset;
    *element = values[step].value;
    if (bounding.offset != 0) element[bounding.offset] = Rounded(values[step], dtype, 1.01).error;
  }
}

}  // namespace hone::kernels::product
