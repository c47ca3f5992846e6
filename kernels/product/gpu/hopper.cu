// A product on Hopper's tensor cores.
//
// Constants: those that job.h lists; GRAIN, as for RowStore; and the fields of a GEOMETRY. An
// operand has LoaderOf<kExtent>(map), whose result LoadsStages.
#include "kernels/device/hopper/mainloop.cuh"
#include "kernels/device/hopper/tma_store.cuh"
#include A_FILE
#include B_FILE
#include SCHEDULER_FILE
#include EPILOGUE_FILE

namespace hone::kernels::hopper {

constexpr Geometry kShape = {GEOMETRY};
static_assert(kShape.output_bytes == sizeof(OUTPUT),
              "the stores' scratch is planned for the output");

extern "C" __global__ void __launch_bounds__(kShape.threads(), 1)
    KERNEL(const __grid_constant__ Schedule work, char* mailboxes, const __grid_constant__ A_PART a,
           const __grid_constant__ B_PART b, const __grid_constant__ TensorMap a_map,
           const __grid_constant__ TensorMap b_map, const __grid_constant__ TensorMap output_map,
           const __grid_constant__ EPILOGUE_PART epilogue,
           const __grid_constant__ SCHEDULER_PART scheduler) {
  RunMainLoop<kShape>(work, a.LoaderOf<kShape.tile_m>(a_map), b.LoaderOf<kShape.tile_n>(b_map),
                      scheduler, StripWriterOf<OUTPUT, kShape.store, GRAIN>(epilogue, output_map),
                      mailboxes);
}

}  // namespace hone::kernels::hopper
