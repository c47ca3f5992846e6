// Passes over a buffer that fill or check it. The host and the GPU run this same code, so that no
// tensor has to be copied to be judged.
#pragma once

#include "kernels/device/element.h"

namespace hone {

// Every byte of an output or a guard starts as this. It is a NaN in every float.
inline constexpr unsigned char kPoison = 0xff;

// What a sweep found.
struct Findings {
  u64 faults;
  u64 unwritten;       // Faults that are NaN.
  u64 worst;           // The bits of the largest difference, a double; they sort as it does.
  double differences;  // Their sum.
  double magnitudes;   // If they are wanted: the sum of those of the finite expected elements.

  void Add(double difference) {
    ++faults;
    if (difference != difference) {
      ++unwritten;
      return;
    }
    const auto bits = __builtin_bit_cast(u64, difference);
    worst = bits > worst ? bits : worst;
    differences += difference;
  }
};

struct Sweep {
  enum Kind : int {
    kFill,         // Writes the values that `seed` stands for.
    kFindChanged,  // Finds elements that no longer hold them.
    kCompare,      // Finds elements too far from `expected`, and poisons all of them again.
    kFindWritten,  // Finds bytes that are not poison.
    kMatch,  // Finds elements of any type too far from those of `expected`, which has that type.
  };

  Kind kind = kFill;
  int dtype = 0;
  void* data = nullptr;
  i64 count = 0;  // Elements; for kFindWritten, bytes.

  enum Values : int { kUniform, kSmallIntegers, kScales };  // As in worker::Check.
  u64 seed = 0;
  Values values = kUniform;
  double scale = 1;

  const void* expected = nullptr;  // Row-major; for kCompare, in f64.
  int element_bytes = 0;           // For kMatch.
  bool wants_magnitudes = false;
  double relative = 0;
  double absolute = 0;
  int rank = 0;
  i64 shape[8] = {};    // NOLINT(modernize-avoid-c-arrays): device code has no std::array.
  i64 strides[8] = {};  // NOLINT(modernize-avoid-c-arrays)
};

// They depend only on the seed and the index (SplitMix64's output function).
inline u64 RandomBits(u64 seed, i64 index) {
  u64 bits = (seed << 48) + (seed >> 16) + static_cast<u64>(index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

inline double InputValue(const Sweep& sweep, i64 index) {
  const u64 bits = RandomBits(sweep.seed, index);
  if (sweep.values == Sweep::kScales) return sweep.scale * static_cast<double>(1 + bits % 2);
  if (sweep.values == Sweep::kSmallIntegers)
    return static_cast<double>(static_cast<u32>(bits) % 3) - 1;
  if (sweep.dtype == 5 || sweep.dtype == 7) return static_cast<i8>(bits);
  return static_cast<double>(bits >> 11) * 0x1p-52 - 1;
}

inline double Magnitude(double x) { return x < 0 ? -x : x; }

inline i64 OffsetOf(const Sweep& sweep, i64 index) {
  i64 offset = 0;
  for (int i = sweep.rank - 1; i > 0; --i) {
    offset += index % sweep.shape[i] * sweep.strides[i];
    index /= sweep.shape[i];
  }
  return offset + index * sweep.strides[0];
}

inline u64 ElementBits(const void* elements, int bytes, i64 index) {
  if (bytes == 1) return static_cast<const unsigned char*>(elements)[index];
  if (bytes == 2) return static_cast<const u16*>(elements)[index];
  return bytes == 4 ? static_cast<const u32*>(elements)[index]
                    : static_cast<const u64*>(elements)[index];
}

// The types are v1::DType's: floats, then signed integers from 5, and the rest from 9.
inline double NumberOf(const Sweep& sweep, u64 bits) {
  const int unused = 64 - 8 * sweep.element_bytes;
  if (sweep.dtype >= 9) return static_cast<double>(bits);
  if (sweep.dtype >= 5) return static_cast<double>(static_cast<i64>(bits << unused) >> unused);
  if (sweep.dtype == 4) return __builtin_bit_cast(double, bits);
  if (sweep.dtype == 3) return __builtin_bit_cast(float, static_cast<u32>(bits));
  return sweep.dtype == 2 ? Widen(Bf16{static_cast<u16>(bits)})
                          : Widen(F16{static_cast<u16>(bits)});
}

// A NaN matches a NaN, so a candidate may leave unwritten what the reference does.
inline void Match(const Sweep& sweep, i64 index, Findings& findings) {
  const u64 bits = ElementBits(sweep.data, sweep.element_bytes, index);
  const u64 wanted = ElementBits(sweep.expected, sweep.element_bytes, index);
  const double actual = NumberOf(sweep, bits);
  const double expected = NumberOf(sweep, wanted);
  const bool finite = Magnitude(expected) <= 0x1.fffffffffffffp1023;
  if (finite && sweep.wants_magnitudes) findings.magnitudes += Magnitude(expected);
  if (bits == wanted || (actual != actual && expected != expected)) return;
  double difference = Magnitude(actual - expected);
  if (sweep.dtype >= 5 && difference < 1) difference = 1;  // Beyond 2^53, a double hides it.
  const bool close = finite && difference <= sweep.absolute + sweep.relative * Magnitude(expected);
  if (!close) findings.Add(difference);
}

inline void Compare(const Sweep& sweep, i64 index, Findings& findings) {
  const i64 offset = OffsetOf(sweep, index);
  const auto take = [&]<typename Element>(Element) -> double {
    Element& element = static_cast<Element*>(sweep.data)[offset];
    const auto value = Widen(element);
    for (u32 i = 0; i < sizeof element; ++i) reinterpret_cast<u8*>(&element)[i] = kPoison;
    return static_cast<double>(value);
  };
  const double actual = sweep.dtype == 8 ? take(i64{}) : WithElement(sweep.dtype, take);
  const double expected = static_cast<const double*>(sweep.expected)[index];
  if (actual == expected || (actual != actual && expected != expected)) return;
  const double difference = Magnitude(actual - expected);
  const bool close = difference - sweep.relative * Magnitude(expected) <= sweep.absolute;
  if (!close) findings.Add(difference);
}

// Returns whether the element has its value.
inline bool FillOrFind(const Sweep& sweep, i64 index) {
  const double wide = InputValue(sweep, index);
  return WithElement(sweep.dtype, [&]<typename Element>(Element value) {
    Narrow(static_cast<Accumulator<Element>>(wide), value);
    Element& element = static_cast<Element*>(sweep.data)[index];
    if (sweep.kind == Sweep::kFill) element = value;
    return Widen(element) == Widen(value);
  });
}

// Does the sweep's work for the indices `first`, `first + step` and so on.
inline Findings SweepPart(const Sweep& sweep, i64 first, i64 step) {
  Findings findings{};
  for (i64 index = first; index < sweep.count; index += step) {
    if (sweep.kind == Sweep::kFindWritten) {
      if (static_cast<const u8*>(sweep.data)[index] != kPoison) findings.Add(0);
    } else if (sweep.kind == Sweep::kMatch) {
      Match(sweep, index, findings);
    } else if (sweep.kind == Sweep::kCompare) {
      Compare(sweep, index, findings);
    } else if (!FillOrFind(sweep, index)) {
      findings.Add(0);
    }
  }
  return findings;
}

}  // namespace hone
