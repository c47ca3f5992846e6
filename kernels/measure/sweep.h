// Passes over a buffer that fill or check it. The host and the GPU run this same code, so that no
// tensor has to be copied to be judged.
#pragma once

#include "kernels/measure/chunk.h"

namespace hone::kernels {

// Every byte of an output or a guard starts as this. It is a NaN in every float.
inline constexpr unsigned char kPoison = 0xff;

// What a sweep found.
struct Findings {
  u64 faults;
  u64 unwritten;       // Faults that are NaN.
  u64 worst;           // The bits of the largest difference, a double; they sort as it does.
  double differences;  // Their sum.
  double magnitudes;   // If they are wanted: the sum of those of the finite expected elements.
  u64 digest_low;      // For kDigest. Parts add up to the whole's, modulo 2^64.
  u64 digest_high;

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

  // Takes in the faults of another part of the buffer.
  void Merge(const Findings& other) {
    faults += other.faults;
    unwritten += other.unwritten;
    worst = other.worst > worst ? other.worst : worst;
    differences += other.differences;
  }
};

struct Sweep {
  enum Kind : int {
    kFill,         // Writes the values that `seed` stands for.
    kFindChanged,  // Finds elements that no longer hold them.
    kCompare,      // Finds elements too far from `expected`.
    kFindWritten,  // Finds bytes that are not poison.
    kDigest,       // Hashes bytes, and their places, into 128 bits.
    kMatch,  // Finds elements of any type too far from those of `expected`, which has that type.
  };

  Kind kind = kFill;
  int dtype = 0;
  void* data = nullptr;
  i64 count = 0;  // Elements; for kFindWritten and kDigest, bytes.

  enum Values : int { kUniform, kSmallIntegers, kScales };  // As in worker::Check.
  u64 seed = 0;
  Values values = kUniform;
  double scale = 1;
  double non_finite_share = 0;

  const void* expected = nullptr;      // Row-major; for kCompare, in f64.
  const double* allowances = nullptr;  // For kCompare, if each element has its own.
  int element_bytes = 0;               // For kMatch.
  bool wants_magnitudes = false;
  bool poisons = false;  // For kCompare: whether it poisons each element again.
  double relative = 0;
  double absolute = 0;
  int rank = 0;
  i64 shape[8] = {};    // NOLINT(modernize-avoid-c-arrays): device code has no std::array.
  i64 strides[8] = {};  // NOLINT(modernize-avoid-c-arrays)
};

inline constexpr u64 kGoldenRatio = 0x9e3779b97f4a7c15;

// SplitMix64's output function, which is a bijection.
inline u64 Mixed(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// They depend only on the seed and the index.
inline u64 RandomBits(u64 seed, i64 index) {
  return Mixed((seed << 48) + (seed >> 16) + static_cast<u64>(index + 1) * kGoldenRatio);
}

// An input's values: `count` whole numbers from `least` on, times `unit`. One formula for all kinds
// keeps branches out of the sweeps' loops.
template <typename Value>
struct InputValues {
  u32 count;
  int least;
  Value unit;
  Value fine = 0;  // For an f64: the unit of 32 more bits, so that it has no trailing zeros.

  static InputValues Of(const Sweep& sweep) {
    if (sweep.values == Sweep::kScales) return {2, 1, static_cast<Value>(sweep.scale)};
    if (sweep.values == Sweep::kSmallIntegers) return {3, -1, 1};
    if (kSame<Value, int>) return {256, -128, 1};
    return {1U << 31, -(1 << 30), static_cast<Value>(0x1p-30), static_cast<Value>(0x1p-62)};
  }

  // The leading bits count most.
  Value From(u64 bits) const {
    const auto coarse = static_cast<Value>(static_cast<int>((bits >> 32) * count >> 32) + least);
    if constexpr (kSame<Value, double>) return coarse * unit + static_cast<u32>(bits) * fine;
    return coarse * unit;
  }
};

// Each element takes as many random bits as it has, and at least 16.
template <typename Element>
Chunk InputChunk(const InputValues<Accumulator<Element>>& values, u64 seed, i64 index) {
  constexpr int kCount = sizeof(Chunk) / sizeof(Element);
  constexpr int kBits = sizeof(Element) == 1 ? 16 : 8 * sizeof(Element);
  constexpr int kEachDraw = 64 / kBits;
  constexpr int kDraws = kCount / kEachDraw;
  struct {
    Element at[kCount];  // NOLINT(modernize-avoid-c-arrays)
  } elements{};
  for (int draw = 0; draw < kDraws; ++draw) {
    const u64 bits = RandomBits(seed, index * kDraws + draw);
    for (int i = 0; i < kEachDraw; ++i) {
      Narrow(values.From(bits >> i * kBits << (64 - kBits)), elements.at[draw * kEachDraw + i]);
    }
  }
  return __builtin_bit_cast(Chunk, elements);
}

// Makes one of the chunk's elements an infinity or a NaN, as `bits` choose.
template <typename Element>
void Spoil(Chunk& chunk, u32 bits) {
  if constexpr (sizeof(Element) > 1 && !kSame<Element, int>) {
    constexpr auto kLarge = kInfinity<Accumulator<Element>>;
    Element element{};
    Narrow(kLarge * static_cast<float>(static_cast<int>(bits % 3) - 1), element);
    const u32 first = bits / 3 * sizeof element % sizeof chunk;
    for (u32 i = 0; i < sizeof element; ++i)
      chunk.SetByte(static_cast<int>(first + i), reinterpret_cast<const u8*>(&element)[i]);
  }
}

inline double Magnitude(double x) { return x < 0 ? -x : x; }
inline bool IsFinite(double x) { return Magnitude(x) < kInfinity<double>; }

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
  if (bits == wanted && !sweep.wants_magnitudes) return;
  const double actual = NumberOf(sweep, bits);
  const double expected = NumberOf(sweep, wanted);
  const bool finite = IsFinite(expected);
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
    for (u32 i = 0; sweep.poisons && i < sizeof element; ++i)
      reinterpret_cast<u8*>(&element)[i] = kPoison;
    return static_cast<double>(value);
  };
  const double actual = sweep.dtype == 8 ? take(i64{}) : WithElement(sweep.dtype, take);
  const double expected = static_cast<const double*>(sweep.expected)[index];
  if (actual == expected || (actual != actual && expected != expected)) return;
  const double difference = Magnitude(actual - expected);
  const bool close =
      sweep.allowances != nullptr
          ? difference <= sweep.allowances[index] || !IsFinite(sweep.allowances[index])
          : IsFinite(expected) &&
                difference - sweep.relative * Magnitude(expected) <= sweep.absolute;
  if (!close) findings.Add(difference);
}

template <typename Element>
void FillOrFind(const Sweep& sweep, i64 first, i64 step, Findings& findings) {
  const Chunks chunks(sweep.data, sweep.count * i64{sizeof(Element)});
  const auto values = InputValues<Accumulator<Element>>::Of(sweep);
  // Of 2^56 chunks, so many are spoiled.
  const auto spoiled = static_cast<u64>(sweep.non_finite_share * 0x1p60 / sizeof(Element));
  for (i64 index = first; index < chunks.count(); index += step) {
    Chunk wanted = InputChunk<Element>(values, sweep.seed, index);
    if (spoiled > 0) {
      const u64 bits = RandomBits(~sweep.seed, index);
      if (bits >> 8 < spoiled) Spoil<Element>(wanted, bits % 256);
    }
    if (sweep.kind == Sweep::kFill) {
      chunks.Store(index, wanted);
    } else {
      findings.faults += CountUnequal(chunks.Load(index, wanted), wanted, sizeof(Element));
    }
  }
}

// At one place, different chunks never add the same, so a change to just one always shows.
inline void Digest(const Chunk& chunk, i64 index, Findings& findings) {
  const u64 place = static_cast<u64>(index + 1) * kGoldenRatio;
  const u64 low = Mixed(chunk.low + place);
  const u64 high = Mixed((chunk.high ^ place) + low);
  findings.digest_low += Mixed(low + high);
  findings.digest_high += high;
}

// Does one of `step` threads' share of the sweep; `first` is that thread's number.
inline Findings SweepPart(const Sweep& sweep, i64 first, i64 step) {
  constexpr Chunk kPoisoned = {kPoison * 0x0101010101010101ULL, kPoison * 0x0101010101010101ULL};
  const Chunks bytes(sweep.data, sweep.count);
  Findings findings{};
  switch (sweep.kind) {
    case Sweep::kFill:
    case Sweep::kFindChanged:
      WithElement(sweep.dtype, [&]<typename Element>(Element) {
        FillOrFind<Element>(sweep, first, step, findings);
      });
      break;
    case Sweep::kCompare:
      for (i64 i = first; i < sweep.count; i += step) Compare(sweep, i, findings);
      break;
    case Sweep::kFindWritten:
      for (i64 i = first; i < bytes.count(); i += step)
        findings.faults += CountUnequal(bytes.Load(i, kPoisoned), kPoisoned, 1);
      break;
    case Sweep::kDigest:
      for (i64 i = first; i < bytes.count(); i += step)
        Digest(bytes.Load(i, kPoisoned), i, findings);
      break;
    case Sweep::kMatch:
      for (i64 i = first; i < sweep.count; i += step) Match(sweep, i, findings);
      break;
  }
  return findings;
}

}  // namespace hone::kernels
