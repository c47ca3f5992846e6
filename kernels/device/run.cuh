#pragma once

#include "kernels/device/prelude.cuh"

namespace hone::kernels {

template <int kBytes>
auto BitsOfSize() {
  if constexpr (kBytes == 16) return uint4{};
  if constexpr (kBytes == 8) return uint2{};
  if constexpr (kBytes == 4) return u32{};
  if constexpr (kBytes == 2) return u16{};
  if constexpr (kBytes == 1) return u8{};
}

// Neighbouring elements that move as one, and stay packed while they wait in registers.
template <typename Element, int kCount>
struct alignas(kCount * sizeof(Element)) Run {
  using Value = Accumulator<Element>;
  static constexpr int kBytes = kCount * sizeof(Element);

  using Bits = decltype(BitsOfSize<kBytes>());
  struct Elements {
    Element at[kCount];
  };
  struct Words {
    u32 at[(kBytes + 3) / 4];
  };
  struct Wide {
    Value values[kCount];
  };

  static __forceinline__ Run Load(const Element* address) {
    return {*reinterpret_cast<const Bits*>(address)};
  }

  static __forceinline__ Run Gather(const Element* first, i64 stride) {
    Elements elements;
#pragma unroll
    for (int i = 0; i < kCount; ++i) elements.at[i] = first[i * stride];
    return {BitCast<Bits>(elements)};
  }

  __forceinline__ void Store(Element* address) const { *reinterpret_cast<Bits*>(address) = bits; }

  __forceinline__ Wide Widened() const {
    Wide wide;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kSame<Element, Bf16> && kCount > 1) {  // One instruction for either half.
        const u32 word = BitCast<Words>(bits).at[i / 2];
        wide.values[i] = BitCast<float>(i % 2 == 0 ? word << 16 : word & 0xffff0000);
      } else {
        wide.values[i] = Widen(BitCast<Elements>(bits).at[i]);
      }
    }
    return wide;
  }

  static __forceinline__ Run Narrowed(const Wide& wide) {
    if constexpr (sizeof(Element) == 2 && kCount > 1 && __CUDA_ARCH__ >= 800) {
      Words words;
#pragma unroll
      for (int i = 0; i < kCount; i += 2)
        words.at[i / 2] = RoundedPair<Element>(wide.values[i], wide.values[i + 1]);
      return {BitCast<Bits>(words)};
    } else {
      Elements elements;
#pragma unroll
      for (int i = 0; i < kCount; ++i) Narrow(wide.values[i], elements.at[i]);
      return {BitCast<Bits>(elements)};
    }
  }

  // Stops the compiler from keeping what Widened gave before, in twice the registers.
  __forceinline__ void Forget() {
    if constexpr (sizeof(Element) < 4 && kBytes >= 4) {
      Words words = BitCast<Words>(bits);
#pragma unroll
      for (u32& word : words.at) asm volatile("" : "+r"(word));
      bits = BitCast<Bits>(words);
    }
  }

  Bits bits;
};

}  // namespace hone::kernels
