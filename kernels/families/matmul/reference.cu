// The GPU's reference, which writes f64. Constants: ELEMENT_A, ELEMENT_B, the fields of a
// FORMULA, and whether it writes BOUNDS.
#include "kernels/product/exact_formula.h"
#include "kernels/product/exact_sum.h"
#include "kernels/product/shape.h"

namespace hone::kernels::matmul {

using namespace product;

__device__ constexpr Formula kFormula = {FORMULA};
constexpr int kSide = 32;  // A block's square of C. Each thread has 8 rows of one column.
constexpr int kRowsEach = 8;

extern "C" __global__ void __launch_bounds__(kSide* kSide / kRowsEach)
    hone_matmul_reference(const ELEMENT_A* a, const ELEMENT_B* b, const Shape s,
                          const __grid_constant__ Destination destination,
                          const Bounding bounding) {
  __shared__ double a_square[kSide][kSide];
  __shared__ double b_square[kSide][kSide];
  const int x = threadIdx.x % kSide;
  const int top = threadIdx.x / kSide * kRowsEach;
  const i64 across = (s.n + kSide - 1) / kSide;
  const i64 down = (s.m + kSide - 1) / kSide;

  for (i64 square = blockIdx.x; square < s.batch * down * across; square += gridDim.x) {
    const i64 batch = square / (down * across);
    const i64 row = square / across % down * kSide;
    const i64 column = square % across * kSide + x;
    ExactSum<ELEMENT_A> sums[kRowsEach];
    for (i64 k = 0; k < s.k; k += kSide) {
      for (int y = top; y < top + kRowsEach; ++y) {
        a_square[y][x] = row + y < s.m && k + x < s.k ? Widen(a[s.a.At(batch, row + y, k + x)]) : 0;
        b_square[y][x] = k + y < s.k && column < s.n ? Widen(b[s.b.At(batch, k + y, column)]) : 0;
      }
      __syncthreads();
#pragma unroll 4
      for (int j = 0; j < kSide; ++j) {
#pragma unroll
        for (int i = 0; i < kRowsEach; ++i) sums[i].Add(a_square[top + i][j], b_square[j][x]);
      }
      __syncthreads();
    }
    // Through shared memory, so that the formula is compiled once and not for each row.
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) a_square[top + i][x] = sums[i].Value();
#pragma unroll 1
    for (int y = top; y < top + kRowsEach && row + y < s.m && column < s.n; ++y) {
      WriteExactly(kFormula, destination, BOUNDS ? bounding : Bounding{}, a_square[y][x], batch,
                   row + y, column, s.c.At(batch, row + y, column));
    }
  }
}

}  // namespace hone::kernels::matmul
