// A product by plain arithmetic, for any GPU, type and way of addressing its operands.
#pragma once

#include "kernels/device/element.h"

namespace hone::kernels::simple {

constexpr int kTile =
    64;  // A block's square of the output; each of its 16 by 16 threads has 4 by 4.
constexpr int kDepth = 16;
constexpr int kThreads = 256;

template <typename Sum>
using Panel = Sum[kDepth][kTile + 1];  // The extra column spreads a transposing write over banks.

// Copies `width` lines of `depth` elements, and zeros beyond them. Neighbouring threads take
// whichever neighbours are closer in memory.
template <typename Sum, typename Value>
void LoadPanel(const Value& value, bool along_k, i64 width, i64 depth, Panel<Sum>& to) {
  for (int i = threadIdx.x; i < kDepth * kTile; i += kThreads) {
    const int k = along_k ? i % kDepth : i / kTile;
    const int line = along_k ? i / kDepth : i % kTile;
    to[k][line] = line < width && k < depth ? value(line, k) : 0;
  }
}

// The whole body of a kernel of kThreads threads. `operands` has the sizes batch, m, n and k;
// a_along_k and b_along_k; A(batch, row, k) and B(batch, k, column); and Write(sum, batch, row,
// column).
template <typename Sum, typename Operands>
void RunMainLoop(const Operands& operands) {
  __shared__ Panel<Sum> a_panel;
  __shared__ Panel<Sum> b_panel;
  const int x = threadIdx.x % 16;
  const int y = threadIdx.x / 16;
  const i64 rows = (operands.m + kTile - 1) / kTile;
  const i64 columns = (operands.n + kTile - 1) / kTile;

  for (i64 tile = blockIdx.x; tile < operands.batch * rows * columns; tile += gridDim.x) {
    const i64 batch = tile / columns / rows;
    const i64 row = tile / columns % rows * kTile;
    const i64 column = tile % columns * kTile;
    Sum sums[4][4] = {};
    for (i64 first = 0; first < operands.k; first += kDepth) {
      LoadPanel<Sum>([&](int i, int k) { return operands.A(batch, row + i, first + k); },
                     operands.a_along_k, operands.m - row, operands.k - first, a_panel);
      LoadPanel<Sum>([&](int j, int k) { return operands.B(batch, first + k, column + j); },
                     operands.b_along_k, operands.n - column, operands.k - first, b_panel);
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
      if (my_row < operands.m && my_column < operands.n)
        operands.Write(sums[i / 4][i % 4], batch, my_row, my_column);
    }
  }
}

}  // namespace hone::kernels::simple
