// A product by the portable main loop.
//
// Constants: those that job.h lists; the type STAGED; STORE and its GRAIN; BLOCKS, that an SM
// should hold at once; and the fields of a GEOMETRY, and of READING_A and READING_B, which lay out
// a stage.
//
// An operand has ReaderOf<Staged, kStages, kReading>(map, extent, depth, batch, first), whose
// result FillsStages. It is `extent` of m or n by `depth` of k, and the tile starts at `first` of
// that extent.
#include "kernels/device/portable/mainloop.cuh"
#include A_FILE
#include B_FILE
#include SCHEDULER_FILE
#include EPILOGUE_FILE

namespace hone::kernels::portable {

constexpr Geometry kShape = {GEOMETRY};

extern "C" __global__ void __launch_bounds__(32 * kShape.warps(), BLOCKS)
    KERNEL(const TileOrder planned, int depth, const A_PART a, const B_PART b,
           const __grid_constant__ EPILOGUE_PART epilogue, const __grid_constant__ TensorMap a_map,
           const __grid_constant__ TensorMap b_map, const SCHEDULER_PART scheduler) {
  const Tile tile = TileOfBlock<kShape>(planned, scheduler);
  const auto& writer = StripWriterOf<OUTPUT, STORE, GRAIN>(epilogue);
  RunMainLoop<kShape>(tile, (depth + kShape.tile_k - 1) / kShape.tile_k,
                      a.ReaderOf<STAGED, kShape.stages, Reading{READING_A}>(
                          a_map, writer.rows(), depth, tile.batch, tile.row),
                      b.ReaderOf<STAGED, kShape.stages, Reading{READING_B}>(
                          b_map, writer.columns(), depth, tile.batch, tile.column),
                      writer, ScratchBytes(STORE, kShape.warp_n(), sizeof(OUTPUT)));
}

}  // namespace hone::kernels::portable
