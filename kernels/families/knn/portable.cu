// Scores on the portable main loop. Constants: those of matmul's portable.cu, the METRIC, and
// GROUP.
#include "kernels/device/portable/mainloop.cuh"
#include "kernels/device/portable/matrix_source.cuh"
#include "kernels/families/knn/minima.cuh"

namespace hone::knn {

using namespace portable;
constexpr Geometry kShape = {GEOMETRY};

extern "C" __global__ void __launch_bounds__(32 * kShape.warps(), BLOCKS)
    hone_knn_portable(const TileOrder tiles, int dim, const Matrix queries, const Matrix vectors,
                      const __grid_constant__ TensorMap query_map,
                      const __grid_constant__ TensorMap vector_map,
                      const __grid_constant__ Search search) {
  Tile tile = tiles[blockIdx.x];
  tile.row *= kShape.tile_m;
  tile.column *= kShape.tile_n;
  RunMainLoop<kShape>(
      tile, (dim + kShape.tile_k - 1) / kShape.tile_k,
      ReaderOf<STAGED, kShape.stages, ELEMENT_A, Major::MAJOR_A, GRAIN_A, Reading{READING_A}>(
          queries, query_map, search.query_count, dim, 0, tile.row),
      ReaderOf<STAGED, kShape.stages, ELEMENT_B, Major::MAJOR_B, GRAIN_B, Reading{READING_B}>(
          vectors, vector_map, search.vector_count, dim, 0, tile.column),
      LeastScores<METRIC, ELEMENT_B, GROUP, POINTED>{search}, 0);
}

}  // namespace hone::knn
