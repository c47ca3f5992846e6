// What each function needs to know of a row, for the host and the GPU. A row's parts can be
// gathered apart, and merged in any order.
#pragma once

#include "kernels/families/rows/table.h"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::kernels::rows {

#ifdef __CUDACC_RTC__
// __expf would spend three more instructions on subnormal results.
inline float Exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.4426950408889634F));
  return x;
}
inline float Share(float part, float whole) { return __fdividef(part, whole); }
inline float InverseRoot(float x) { return rsqrtf(x); }
#else
using std::fmax;
using std::log;
using std::sqrt;
inline float Exp(float x) { return std::exp(x); }
inline float Share(float part, float whole) { return part / whole; }
inline float InverseRoot(float x) { return 1 / std::sqrt(x); }
#endif
inline double Exp(double x) { return exp(x); }
inline double Share(double part, double whole) { return part / whole; }
inline double InverseRoot(double x) { return 1 / sqrt(x); }

// By halves, so that for a power of two of equal elements nothing is rounded.
template <int kCount, typename Value>
Value ScaledSum(const Value* x, Value scale) {
  if constexpr (kCount == 1) {
    return x[0] * scale;
  } else {
    return ScaledSum<kCount / 2>(x, scale) + ScaledSum<kCount - kCount / 2>(x + kCount / 2, scale);
  }
}

// How a map turns an element into its result, before any weight and bias.
template <typename Value>
struct Mapping {
  Value shift, factor;
  i64 target = -1;  // The column whose result is AtTarget's, and where that puts the loss.
  Value* loss = nullptr;

  Value operator()(Function f, Value x) const {
    if (f == Function::kSoftmax) return Exp(x - shift) * factor;
    if (f == Function::kLogSoftmax) return x - shift - factor;
    return (f == Function::kLayerNorm ? x - shift : x) * factor;
  }

  // For cross-entropy. A row with no such column has its loss at once, from the thread that
  // `leads`.
  void Aim(const Table& table, i64 row, bool leads) {
    const i64 given = static_cast<const i64*>(table.target)[row];
    loss = static_cast<Value*>(table.loss) + row;
    if (given != table.ignored && given >= 0 && given < table.columns) {
      target = given;
      return;
    }
    factor = given == table.ignored ? 0 : kNotANumber<Value>;
    if (leads) *loss = factor;
  }

  Value AtTarget(Value x, Value probability) const {
    *loss = shift - x - log(factor);
    return probability - 1;
  }

  // A norm's mean and inverse deviation, where the table has a place for them.
  void WriteStatistics(const Table& table, i64 row) const {
    if (table.mean != nullptr) static_cast<Value*>(table.mean)[row] = shift;
    if (table.rstd != nullptr) static_cast<Value*>(table.rstd)[row] = factor;
  }
};

template <typename Value>
struct Statistic {
  Value value;   // The largest, the mean, the sum, the sum of squares, or the extreme.
  Value spread;  // For a softmax the sum of exp(x - value); for layernorm that of (x - value)^2.
  Value count;   // For layernorm.
  i64 index;     // Of the extreme.

  // A softmax starts from a finite number, so that a run of minus infinities adds zeros.
  static Statistic OfNothing(Function f) {
    constexpr auto kLowest = Value(sizeof(Value) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023);
    const Value worst = SeeksLeast(f) ? kInfinity<Value> : -kInfinity<Value>;
    const Value neutral = IsExtreme(f) ? worst : 0;
    return {IsSoftmax(f) ? kLowest : neutral, 0, 0, ~0ULL >> 1};
  }

  // Takes in kCount elements, which start at the column `first`.
  template <int kCount>
  // NOLINTNEXTLINE(readability-function-cognitive-complexity): a kernel keeps one branch.
  void Add(Function f, const Value* x, i64 first) {
    if (IsSoftmax(f)) {
      const Value before = value;
      for (int i = 0; i < kCount; ++i) value = fmax(value, x[i]);
      spread *= Exp(before - value);
      for (int i = 0; i < kCount; ++i) spread += Exp(x[i] - value);
    } else if (IsExtreme(f)) {
      int best = 0;
      Value extreme = x[0];
      for (int i = 1; i < kCount; ++i) {
        const bool beats = Beats(f, x[i], extreme);
        best = beats ? i : best;
        extreme = beats ? x[i] : extreme;
      }
      Merge(f, {extreme, 0, 0, first + best});
    } else if (f == Function::kLayerNorm) {
      Statistic part{ScaledSum<kCount>(x, Value{1} / kCount), 0, kCount, 0};
      for (int i = 0; i < kCount; ++i) part.spread += (x[i] - part.value) * (x[i] - part.value);
      Merge(f, part);
    } else {
      const bool squares = f == Function::kRmsNorm || f == Function::kL2Norm;
      Value sum = squares ? x[0] * x[0] : x[0];
      for (int i = 1; i < kCount; ++i) sum += squares ? x[i] * x[i] : x[i];
      value += sum;
    }
  }

  void Merge(Function f, const Statistic& other) {
    if (IsSoftmax(f)) {
      const Value largest = fmax(value, other.value);
      spread = spread * Exp(value - largest) + other.spread * Exp(other.value - largest);
      value = largest;
    } else if (f == Function::kLayerNorm) {  // By Chan's formula, in which nothing cancels.
      const Value gap = other.value - value;
      const Value step = count == 0 ? gap : gap * Share(other.count, count + other.count);
      spread += other.spread + gap * (count * step);
      value += step;
      count += other.count;
    } else if (IsExtreme(f)) {
      const bool earlier = GivesIndex(f) && other.index < index && !Beats(f, value, other.value);
      if (earlier || Beats(f, other.value, value)) *this = other;
    } else {
      value += other.value;
    }
  }

  Mapping<Value> MappingOf(Function f, const Table& table) const {
    if (IsSoftmax(f)) return {value, f == Function::kSoftmax ? 1 / spread : log(spread)};
    const auto eps = static_cast<Value>(table.eps);
    if (f == Function::kL2Norm) return {0, 1 / (sqrt(value) < eps ? eps : sqrt(value))};
    const Value squares = f == Function::kLayerNorm ? spread : value;
    return {value, InverseRoot(Share(squares, static_cast<Value>(table.columns)) + eps)};
  }

  // Writes a reduction's result, `offset` elements into y.
  template <typename Element>
  void Write(Function f, const Table& table, i64 offset) const {
    if (GivesIndex(f)) {
      static_cast<i64*>(table.y.data)[offset] = index;
    } else {
      Narrow(f == Function::kMean ? value / static_cast<Value>(table.columns) : value,
             static_cast<Element*>(table.y.data)[offset]);
    }
  }

  // A NaN beats every number.
  static bool Beats(Function f, Value x, Value best) {
    return !(SeeksLeast(f) ? x >= best : x <= best) && best == best;  // NOLINT: a test for NaN.
  }
};

}  // namespace hone::kernels::rows
