// The innermost loop of the CPU kernel: a tile of C, held in registers.
#pragma once

#include "kernels/instruction_set.h"
#include "kernels/product/cpu/lookahead.h"

namespace hone::kernels::product {

inline constexpr int kPortableRows = 4;
inline constexpr int kPortableColumns = 8;

inline constexpr i64 kMaxDepth = 512;
// A constant, so that one register addresses every row of packed A; and no power of two, so that
// the rows fall into different sets of L1.
inline constexpr i64 kPitchOfA = kMaxDepth + 16;
inline constexpr i64 kStepsAnAdvance = 8;  // Steps of k for each call of Lookahead::Advance.

// A tile's sums take three quarters of the registers, and its operands the rest. A row has two to
// four vectors: with one, every multiply would need a load.
inline constexpr int kMostTileVectors = 4;
inline constexpr int kMostTileColumns = kMostTileVectors * 16;
inline constexpr int kMostTileRows = 12;
constexpr int TileRows(int registers, int vectors) {
  const int rows = registers * 3 / 4 / vectors;
  return vectors >= 2 && (rows + 1) * vectors < registers ? rows : 0;
}

template <typename Sum>
struct Tile {
  i64 depth;
  const Sum* a;  // Rows of `depth` values, kPitchOfA apart.
  const Sum* b;
  i64 b_pitch;
  Sum* c;
  i64 c_pitch;
  bool add;  // Whether c holds a sum already.
};

template <typename Sum>
using MicroKernel = void (*)(const Tile<Sum>& tile, Lookahead& lookahead);

// For float and double. A matrix's last tile may have fewer rows than TileRows gives.
template <typename Sum>
MicroKernel<Sum> MicroKernelOf(i64 instruction_set, i64 rows, i64 columns);

}  // namespace hone::kernels::product
