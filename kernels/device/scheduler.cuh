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
// down a band of grid.group rows, column by column, and odd bands run backwards so that each
// begins with the columns that are still in L2.
template <Geometry kShape, typename Visit>
__forceinline__ void ForEachTile(const Grid& grid, const Visit& visit) {
  const int rank = kShape.cluster_blocks() > 1 ? ClusterRank() : 0;
  const u32 per_matrix = grid.rows * grid.columns;
  const u32 per_band = grid.group * grid.columns;
  for (u32 unit = blockIdx.x / kShape.cluster_blocks(); unit < per_matrix * grid.batch;
       unit += gridDim.x / kShape.cluster_blocks()) {
    const u32 band = unit % per_matrix / per_band;
    const u32 place = unit % per_matrix % per_band;
    const u32 band_rows = min(grid.group, grid.rows - static_cast<int>(band) * grid.group);
    const int row = band * grid.group + place % band_rows;
    const int column = band % 2 == 0 ? place / band_rows : grid.columns - 1 - place / band_rows;
    visit(Tile{.row = (row * kShape.cluster_m + rank % kShape.cluster_m) * kShape.tile_m,
               .column = (column * kShape.cluster_n + rank / kShape.cluster_m) * kShape.tile_n,
               .batch = static_cast<int>(unit / per_matrix)});
  }
}

}  // namespace hone
