// A product by the portable main loop.
//
// Constants: the types ELEMENT_A, ELEMENT_B, STAGED and OUTPUT; for A and B, MAJOR, GRAIN and
// READING; STORE and its GRAIN; BLOCKS, that an SM should hold at once; GEOMETRY and FUSION. Those
// that name a struct list its fields.
#include "kernels/device/portable/mainloop.cuh"
#include "kernels/device/portable/matrix_source.cuh"

namespace hone::portable {

constexpr Geometry kShape = {GEOMETRY};
constexpr Fusion kFusion = {FUSION};

extern "C" __global__ void __launch_bounds__(32 * kShape.warps(), BLOCKS)
    hone_matmul_portable(const TileOrder tiles, int depth, const Matrix a, const Matrix b,
                         const __grid_constant__ Destination destination,
                         const __grid_constant__ TensorMap a_map,
                         const __grid_constant__ TensorMap b_map) {
  Tile tile = tiles[blockIdx.x];
  tile.row *= kShape.tile_m;
  tile.column *= kShape.tile_n;
  RunMainLoop<kShape>(
      tile, (depth + kShape.tile_k - 1) / kShape.tile_k,
      ReaderOf<STAGED, kShape.stages, ELEMENT_A, Major::MAJOR_A, GRAIN_A, Reading{READING_A}>(
          a, a_map, destination.rows, depth, tile.batch, tile.row),
      ReaderOf<STAGED, kShape.stages, ELEMENT_B, Major::MAJOR_B, GRAIN_B, Reading{READING_B}>(
          b, b_map, destination.columns, depth, tile.batch, tile.column),
      EpilogueFor<OUTPUT, kFusion, STORE, GRAIN>(destination),
      ScratchBytes(STORE, kShape.warp_n(), sizeof(OUTPUT)));
}

}  // namespace hone::portable
