#pragma once

#include "kernels/device/geometry.h"
#include "kernels/device/prelude.cuh"

namespace hone {

// Where a block's tile of the output starts, in elements.
struct Tile {
  int row;
  int column;
  int batch;
};

// Calls visit(tile) for each tile of this persistent block. Clusters take units in turn; units run
// down a band of rows, column by column, and odd bands run backwards so that each begins with the
// columns that are still in L2.
template <Geometry kShape, typename Visit>
__forceinline__ void ForEachTile(const Schedule& work, const Visit& visit) {
  const int shift = work.cluster_blocks() / 2;
  const int rank_m = ClusterRank() & (work.cluster_m - 1);
  const int rank_n = ClusterRank() & (work.cluster_n - 1);
  const u32 per_matrix = work.rows * work.columns;
  const u32 per_band = work.group * work.columns;
  for (u32 unit = blockIdx.x >> shift; unit < per_matrix * work.batch; unit += gridDim.x >> shift) {
    const u32 band = unit % per_matrix / per_band;
    const u32 place = unit % per_matrix % per_band;
    const u32 band_rows = min(work.group, work.rows - static_cast<int>(band) * work.group);
    const int row = band * work.group + place % band_rows;
    const int column = band % 2 == 0 ? place / band_rows : work.columns - 1 - place / band_rows;
    visit(Tile{.row = (row * work.cluster_m + rank_m) * kShape.tile_m,
               .column = (column * work.cluster_n + rank_n) * kShape.tile_n,
               .batch = static_cast<int>(unit / per_matrix)});
  }
}

}  // namespace hone
