// A product on Hopper's tensor cores.
//
// Constants: the types ELEMENT_A, ELEMENT_B and OUTPUT; MAJOR_A and MAJOR_B; GRAIN, as for
// RowStore; and GEOMETRY and FUSION, which list those structs' fields.
#include "kernels/device/hopper/mainloop.cuh"
#include "kernels/device/hopper/tiled_loader.cuh"
#include "kernels/device/hopper/tma_store.cuh"

namespace hone::hopper {

constexpr Geometry kShape = {GEOMETRY};
constexpr Fusion kFusion = {FUSION};

extern "C" __global__ void __launch_bounds__(kShape.threads(), 1)
    hone_matmul_hopper(const __grid_constant__ Schedule work, int a_batch_step, int b_batch_step,
                       char* mailboxes, const __grid_constant__ TensorMap a,
                       const __grid_constant__ TensorMap b, const __grid_constant__ TensorMap c,
                       const __grid_constant__ Destination destination) {
  RunMainLoop<kShape>(work,
                      TiledLoader<ELEMENT_A, Major::MAJOR_A, kShape.tile_m>{{a, a_batch_step}},
                      TiledLoader<ELEMENT_B, Major::MAJOR_B, kShape.tile_n>{{b, b_batch_step}},
                      EpilogueFor<OUTPUT, kFusion, kShape.store, GRAIN>(destination, c), mailboxes);
}

}  // namespace hone::hopper
