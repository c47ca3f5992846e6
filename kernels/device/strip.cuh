// How a warp holds a strip of sums. This is the tensor cores' arrangement.
#pragma once

#include "kernels/device/prelude.cuh"

namespace hone::kernels {

// Where a thread's i-th sum lies in its strip. Each four are two neighbours in each of two rows.
inline int RowOfSum(int i) { return Lane() / 4 + i / 2 % 2 * 8; }
inline int ColumnOfSum(int i) { return i / 4 * 8 + Lane() % 4 * 2 + i % 2; }

// Two neighbours in a row.
template <typename Element>
struct alignas(2 * sizeof(Element)) Pair {
  Element left, right;
};

template <typename Element>
__forceinline__ Pair<Element> PairOf(Accumulator<Element> left, Accumulator<Element> right) {
  if constexpr (sizeof(Element) == 2) {
    return BitCast<Pair<Element>>(RoundedPair<Element>(left, right));
  } else {
    return {left, right};
  }
}

}  // namespace hone::kernels
