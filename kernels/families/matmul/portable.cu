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

// `matrix` is `extent` by `depth`, so for B it is the transpose.
template <typename Stored, Major kMajor, int kGrain, Reading kHow>
__forceinline__ auto ReaderOf(const Matrix& matrix, const TensorMap& map, int extent, int depth,
                              int batch, int first) {
  if constexpr (kHow.transfer == Transfer::kTma) {
    return TmaReader<STAGED, kHow, kShape.stages, kMajor>({map, matrix.strides.batch != 0}, depth,
                                                          batch, first);
  } else {
    using Source = MatrixSource<Stored, kMajor, kGrain>;
    return ThreadReader<STAGED, kHow, kShape.stages, Source>({matrix, extent, depth, batch, first});
  }
}

template <StoreKind kStore>
__forceinline__ auto EpilogueFor(const Destination& destination) {
  if constexpr (kStore == StoreKind::kRows) {
    return RowStore<OUTPUT, kFusion, GRAIN>(destination);
  } else {
    return DirectStore<OUTPUT, kFusion>(destination);
  }
}

extern "C" __global__ void __launch_bounds__(32 * kShape.warps(), BLOCKS)
    hone_matmul_portable(const TileOrder tiles, int depth, const Matrix a, const Matrix b,
                         const __grid_constant__ Destination destination,
                         const __grid_constant__ TensorMap a_map,
                         const __grid_constant__ TensorMap b_map) {
  Tile tile = tiles[blockIdx.x];
  tile.row *= kShape.tile_m;
  tile.column *= kShape.tile_n;
  RunMainLoop<kShape>(tile, (depth + kShape.tile_k - 1) / kShape.tile_k,
                      ReaderOf<ELEMENT_A, Major::MAJOR_A, GRAIN_A, Reading{READING_A}>(
                          a, a_map, destination.rows, depth, tile.batch, tile.row),
                      ReaderOf<ELEMENT_B, Major::MAJOR_B, GRAIN_B, Reading{READING_B}>(
                          b, b_map, destination.columns, depth, tile.batch, tile.column),
                      EpilogueFor<STORE>(destination),
                      ScratchBytes(STORE, kShape.warp_n(), sizeof(OUTPUT)));
}

}  // namespace hone::portable
