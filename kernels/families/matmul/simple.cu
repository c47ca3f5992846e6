// A product with any strides, on any GPU.
//
// Constants: the types ELEMENT_A, ELEMENT_B and OUTPUT, and the fields of a FUSION.
#include "kernels/device/destination.h"
#include "kernels/families/matmul/shape.h"

namespace hone::matmul {

using Sum = Accumulator<ELEMENT_A>;
constexpr Fusion kFusion = {FUSION};

constexpr int kTile = 64;  // A block's square of C; each of its 16 by 16 threads holds 4 by 4.
constexpr int kDepth = 16;
constexpr int kThreads = 256;

using Panel = Sum[kDepth][kTile + 1];  // The extra column spreads a transposing write over banks.

// Copies `width` lines of `depth` elements, and zeros beyond them. Neighbouring threads take
// whichever neighbours are closer in memory.
template <typename Element>
void LoadPanel(const Element* from, i64 line_stride, i64 k_stride, i64 width, i64 depth,
               Panel& to) {
  for (int i = threadIdx.x; i < kDepth * kTile; i += kThreads) {
    const int k = k_stride < line_stride ? i % kDepth : i / kTile;
    const int line = k_stride < line_stride ? i / kDepth : i % kTile;
    to[k][line] = line < width && k < depth ? Widen(from[line * line_stride + k * k_stride]) : 0;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    hone_matmul_simple(const ELEMENT_A* a, const ELEMENT_B* b, const Shape s,
                       const Destination destination) {
  __shared__ Panel a_panel;
  __shared__ Panel b_panel;
  const int x = threadIdx.x % 16;
  const int y = threadIdx.x / 16;
  const i64 rows = (s.m + kTile - 1) / kTile;
  const i64 columns = (s.n + kTile - 1) / kTile;

  for (i64 tile = blockIdx.x; tile < s.batch * rows * columns; tile += gridDim.x) {
    const i64 batch = tile / columns / rows;
    const i64 row = tile / columns % rows * kTile;
    const i64 column = tile % columns * kTile;
    Sum sums[4][4] = {};
    for (i64 first = 0; first < s.k; first += kDepth) {
      LoadPanel(a + s.a.At(batch, row, first), s.a.row, s.a.column, s.m - row, s.k - first,
                a_panel);
      LoadPanel(b + s.b.At(batch, first, column), s.b.column, s.b.row, s.n - column, s.k - first,
                b_panel);
      __syncthreads();
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
#pragma unroll
        for (int i = 0; i < 16; ++i)
          sums[i / 4][i % 4] += a_panel[k][y + i / 4 * 16] * b_panel[k][x + i % 4 * 16];
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const i64 my_row = row + y + i / 4 * 16;
      const i64 my_column = column + x + i % 4 * 16;
      if (my_row < s.m && my_column < s.n)
        destination.Write<OUTPUT>(kFusion, sums[i / 4][i % 4], batch, my_row, my_column);
    }
  }
}

}  // namespace hone::matmul
