// C = A B on Hopper's tensor cores.
//
// Constants: ELEMENT, MAJOR_A, MAJOR_B, and GEOMETRY, which lists the fields of a Geometry.
#include "kernels/device/mainloop.cuh"
#include "kernels/device/store_epilogue.cuh"
#include "kernels/device/tiled_loader.cuh"

namespace hone {

constexpr Geometry kShape = {GEOMETRY};

extern "C" __global__ void __launch_bounds__(kShape.threads(), 1)
    hone_matmul_hopper(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                       const __grid_constant__ TensorMap c, const Schedule work, int a_batch_step,
                       int b_batch_step) {
  RunMainLoop<ELEMENT, kShape>(
      work, TiledLoader<Major::MAJOR_A, kShape.tile_m>{a, work.cluster_n, a_batch_step},
      TiledLoader<Major::MAJOR_B, kShape.tile_n>{b, work.cluster_m, b_batch_step},
      StoreEpilogue<ELEMENT, kShape>(c));
}

}  // namespace hone
