// Passes over a buffer that fill or check it. The host and the GPU run this same code, so that no
// tensor has to be copied to be judged.
#pragma once

#include "kernels/device/element.h"

namespace hone {

// Every byte of an output or a guard starts as this. It is a NaN in every type.
inline constexpr unsigned char kPoison = 0xff;

// What a sweep found.
struct Findings {
  u64 faults;
  u64 unwritten;  // Faults that are NaN.
  u64 worst;      // The bits of the largest difference, a double; they sort as it does.
};

struct Sweep {
  enum Kind : int {
    kFill,         // Writes the values that `seed` stands for.
    kFindChanged,  // Finds elements that no longer hold them.
    kCompare,      // Finds elements too far from `expected`, and poisons all of them again.
    kFindWritten,  // Finds bytes that are not poison.
  };

  Kind kind = kFill;
  int dtype = 0;
  void* data = nullptr;
  i64 count = 0;  // Elements; for kFindWritten, bytes.

  u64 seed = 0;
  bool small_integers = false;

  const double* expected = nullptr;  // Row-major.
  double relative = 0;
  double absolute = 0;
  int rank = 0;
  i64 shape[8] = {};    // NOLINT(modernize-avoid-c-arrays): device code has no std::array.
  i64 strides[8] = {};  // NOLINT(modernize-avoid-c-arrays)
};

// A value that depends only on the seed and the index (SplitMix64's output function).
inline double InputValue(const Sweep& sweep, i64 index) {
  u64 bits = (sweep.seed << 48) + static_cast<u64>(index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  bits ^= bits >> 31;
  if (sweep.small_integers) return static_cast<double>(static_cast<u32>(bits) % 3) - 1;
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

// Does the sweep's work for one index, and calls found(difference) if it is at fault.
template <typename Element, typename Found>
void Visit(const Sweep& sweep, i64 index, const Found& found) {
  auto* const elements = static_cast<Element*>(sweep.data);
  if (sweep.kind == Sweep::kFindWritten) {
    if (static_cast<unsigned char*>(sweep.data)[index] != kPoison) found(0.0);
  } else if (sweep.kind == Sweep::kCompare) {
    Element& element = elements[OffsetOf(sweep, index)];
    const double expected = sweep.expected[index];
    const double difference = Magnitude(Widen(element) - expected);
    const bool close = difference <= sweep.absolute + sweep.relative * Magnitude(expected);
    if (!close) found(difference);
    for (u32 i = 0; i < sizeof element; ++i)
      reinterpret_cast<unsigned char*>(&element)[i] = kPoison;
  } else {
    Element value{};
    Narrow(static_cast<Accumulator<Element>>(InputValue(sweep, index)), value);
    if (sweep.kind == Sweep::kFill) {
      elements[index] = value;
    } else if (Widen(elements[index]) != Widen(value)) {
      found(0.0);
    }
  }
}

}  // namespace hone
