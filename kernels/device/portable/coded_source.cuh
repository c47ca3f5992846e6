// Where a ThreadReader finds the tiles of a quantised factor. Each of its loads brings eight
// neighbours along k, which it decodes on their way into the stage.
#pragma once

#include "kernels/device/nibbles.cuh"
#include "kernels/device/portable/reader.cuh"

namespace hone::kernels::portable {

template <typename Element>
class NibbleOctet {
 public:
  NibbleOctet() = default;
  NibbleOctet(const CodedMatrix& matrix, int batch, int line, int k, bool wanted)
      : piece_(matrix, batch, line, k, wanted), octet_(k % kPieceValues / 8) {}

  Vector<16> Take() const { return BitCast<Vector<16>>(piece_.Take(octet_)); }

 private:
  PieceFetch<Element> piece_;
  int octet_;
};

// It becomes bf16, which has the range for any scale.
template <typename Fp8>
class ScaledOctet {
 public:
  ScaledOctet() = default;
  ScaledOctet(const CodedMatrix& matrix, int batch, int line, int k, bool wanted) {
    if (!wanted) return;
    values_ = *reinterpret_cast<const u64*>(&matrix.values.At<Fp8>(batch, line, k));
    scale_ = matrix.ScaleAt<float>(batch, line, k);
  }

  __forceinline__ Vector<16> Take() const {
    const auto value = [&](int i) { return scale_ * Widen(Fp8{u8(values_ >> 8 * i)}); };
    Vector<16> vector;
#pragma unroll
    for (int i = 0; i < 4; ++i) vector.words[i] = RoundedPair<Bf16>(value(2 * i), value(2 * i + 1));
    return vector;
  }

 private:
  u64 values_ = 0;
  float scale_ = 0;
};

template <typename Staged, typename Octet>
struct CodedSource {
  using Stored = Staged;
  using Decoding = Octet;
  static constexpr Major kMajor = Major::kK;
  static constexpr int kGrain = 16;

  struct Cursor {
    int line;
    int k;
  };

  const CodedMatrix& matrix;
  int extent, depth, batch, first;
  int k = 0;

  Cursor Locate(u32 line, u32 element) const { return {first + int(line), int(element)}; }
  bool Reaches(const Cursor& cursor) const { return cursor.line < extent; }
  void Advance(int steps) { k += steps; }

  Octet Start(const Cursor& cursor, bool wanted) const {
    return {matrix, batch, cursor.line, k + cursor.k, wanted && k + cursor.k < depth};
  }
};

template <typename Octet>
struct CodedOperand {
  CodedMatrix matrix;

  template <typename Staged, u32 kStages, Reading kHow>
  __forceinline__ auto ReaderOf(const TensorMap&, int extent, int depth, int batch,
                                int first) const {
    static_assert(kHow.transfer == Transfer::kPlain && kHow.vector_bytes == 16,
                  "a thread decodes eight elements in its registers");
    using Source = CodedSource<Staged, Octet>;
    return ThreadReader<Staged, kHow, kStages, Source>({matrix, extent, depth, batch, first});
  }
};

}  // namespace hone::kernels::portable
