// A warp's tensor-core instruction, from compute capability 8.0; for fp8, from 8.9.
#pragma once

#include "kernels/device/prelude.cuh"

namespace hone::kernels {

// What a register must hold for Mma. The instruction itself would cut tf32's bits off.
template <typename Element>
u32 Rounded(u32 word) {
  if constexpr (kSame<Element, Tf32>)
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(BitCast<float>(word)));
  return word;
}

// Adds to 16 by 8 sums the product of 32 bytes of k. A lane holds four bytes of each 16, in row or
// column Lane() / 4. `a` has rows 0 to 7 and 8 to 15 of the first 16 bytes, and then of the second.
template <typename A, typename B>
__forceinline__ void Mma(Accumulator<A>* sums, const u32 (&a)[4], const u32 (&b)[2]) {
  u32* const c = reinterpret_cast<u32*>(sums);
  asm volatile(
      "mma.sync.aligned.m16n8k%10.row.col.%11.%12.%13.%11"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "n"(int{32 / sizeof(A)}),
        "C"(kPtxType<Accumulator<A>>), "C"(kPtxType<A>), "C"(kPtxType<B>));
}

}  // namespace hone::kernels
