// Multipliers hold a warp's sums, and add to them one step of a stage at a time.
//
//   Load(a, b, step)     returns a step's operands in registers, from the two stages
//   Multiply(operands)
#pragma once

#include "kernels/device/mma.cuh"
#include "kernels/device/portable/geometry.h"
#include "kernels/device/stores.cuh"

namespace hone::kernels::portable {

// A warp's part of one of a reader's stages. It starts at `first` of m or n.
template <typename Reader>
struct StageView {
  SharedAddress stage;
  u32 first;

  SharedAddress At(u32 mn, u32 k) const {
    constexpr StageLayout kLayout = Reader::kReading.stage;
    constexpr u32 kSize = sizeof(typename Reader::Element);
    return stage + (Reader::kMajor == Major::kK ? kLayout.Offset(first + mn, k * kSize)
                                                : kLayout.Offset(k, (first + mn) * kSize));
  }
};

// On the tensor cores.
template <typename ReaderA, typename ReaderB, int kRows, int kColumns>
class MmaMultiplier {
  using A = typename ReaderA::Element;
  using B = typename ReaderB::Element;

 public:
  static constexpr int kStepDepth = 32 / sizeof(A);

  struct Operands {
    u32 a[kRows / 16][4];
    u32 b[kColumns / 16][4];
  };

  static __forceinline__ Operands Load(StageView<ReaderA> a, StageView<ReaderB> b, int step) {
    Operands operands;
#pragma unroll
    for (int i = 0; i < kRows / 16; ++i) LoadSquare<true>(a, 16 * i, step, operands.a[i]);
#pragma unroll
    for (int j = 0; j < kColumns / 16; ++j) LoadSquare<false>(b, 16 * j, step, operands.b[j]);
    return operands;
  }

  // Odd rows run backwards, so that one operand always stays in the register file's reuse cache.
  __forceinline__ void Multiply(const Operands& operands) {
#pragma unroll
    for (int i = 0; i < kRows / 16; ++i) {
#pragma unroll
      for (int turn = 0; turn < kColumns / 8; ++turn) {
        const int j = i % 2 == 0 ? turn : kColumns / 8 - 1 - turn;
        const u32* const b = operands.b[j / 2] + j % 2 * 2;
        Mma<A, B>(sums[i] + 4 * j, operands.a[i], {b[0], b[1]});
      }
    }
  }

  Accumulator<A> sums[kRows / 16][kColumns / 2] = {};

 private:
  // 16 of m or n by one step, as four quarters in the order that Mma wants of A, or twice of B.
  template <bool kIsA, typename Reader>
  static __forceinline__ void LoadSquare(StageView<Reader> view, u32 mn, u32 step, u32 (&to)[4]) {
    using Element = typename Reader::Element;
    const auto at = [&](u32 quarter, u32 down, u32 along) {
      return view.At(mn + (kIsA ? quarter % 2 : quarter / 2) * 8 + down,
                     (2 * step + (kIsA ? quarter / 2 : quarter % 2)) * kStepDepth / 2 + along);
    };
    if constexpr (Reader::kMajor == Major::kK) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(at(Lane() / 8, Lane() % 8, 0))
                   : "memory");
    } else if constexpr (sizeof(Element) == 2) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(at(Lane() / 8, 0, Lane() % 8))
                   : "memory");
    } else {  // ldmatrix transposes only 16 bits.
      constexpr u32 kInWord = 4 / sizeof(Element);
#pragma unroll
      for (u32 i = 0; i < 4 * kInWord; ++i) {
        reinterpret_cast<Element*>(to)[i] =
            Shared<Element>(at(i / kInWord, Lane() / 4, Lane() % 4 * kInWord + i % kInWord));
      }
    }
#pragma unroll
    for (u32& word : to) word = Rounded<Element>(word);
  }
};

// For true f32, which the tensor cores lack. Its sums lie as theirs do, so the epilogues serve
// both.
template <typename ReaderA, typename ReaderB, int kRows, int kColumns>
class FmaMultiplier {
 public:
  static constexpr int kStepDepth = 4;

  struct Operands {
    float a[kRows / 8][kStepDepth];
    float b[kColumns / 4][kStepDepth];
  };

  static __forceinline__ Operands Load(StageView<ReaderA> a, StageView<ReaderB> b, int step) {
    Operands operands;
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) LoadLines<1>(a, 8 * i + Lane() / 4, step, operands.a + i);
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j)
      LoadLines<2>(b, 8 * j + Lane() % 4 * 2, step, operands.b + 2 * j);
    return operands;
  }

  __forceinline__ void Multiply(const Operands& operands) {
#pragma unroll
    for (int k = 0; k < kStepDepth; ++k) {
#pragma unroll
      for (int i = 0; i < kRows / 8; ++i) {
#pragma unroll
        for (int j = 0; j < kColumns / 4; ++j)
          sums[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2] += operands.a[i][k] * operands.b[j][k];
      }
    }
  }

  float sums[kRows / 16][kColumns / 2] = {};

 private:
  // One step of kCount neighbours in m or n, by the widest loads that the stage allows.
  template <int kCount, typename Reader>
  static __forceinline__ void LoadLines(StageView<Reader> view, u32 mn, u32 step,
                                        float (*to)[kStepDepth]) {
    constexpr bool kAlongK = Reader::kMajor == Major::kK;
    constexpr int kWidth = kAlongK ? kStepDepth : kCount;
    struct alignas(4 * kWidth) Floats {
      float values[kWidth];
    };
#pragma unroll
    for (int i = 0; i < kCount * kStepDepth / kWidth; ++i) {
      const Floats floats =
          Shared<Floats>(view.At(mn + (kAlongK ? i : 0), step * kStepDepth + (kAlongK ? 0 : i)));
#pragma unroll
      for (int j = 0; j < kWidth; ++j) (kAlongK ? to[i][j] : to[j][i]) = floats.values[j];
    }
  }
};

}  // namespace hone::kernels::portable
