// Scores on the Hopper main loop. Constants: those of matmul's hopper.cu, and the arguments of
// LeastScores.
#include "kernels/device/hopper/mainloop.cuh"
#include "kernels/device/hopper/tiled_loader.cuh"
#include "kernels/families/knn/minima.cuh"

namespace hone::knn {

using namespace hopper;
constexpr Geometry kShape = {GEOMETRY};

extern "C" __global__ void __launch_bounds__(kShape.threads(), 1)
    hone_knn_hopper(const __grid_constant__ Schedule work, char* mailboxes,
                    const __grid_constant__ TensorMap queries,
                    const __grid_constant__ TensorMap vectors,
                    const __grid_constant__ Search search) {
  RunMainLoop<kShape>(work, TiledLoader<ELEMENT_A, Major::MAJOR_A, kShape.tile_m>{{queries, 0}},
                      TiledLoader<ELEMENT_B, Major::MAJOR_B, kShape.tile_n>{{vectors, 0}},
                      LeastScores<METRIC, ELEMENT_B, GROUP, POINTED>{search}, mailboxes);
}

}  // namespace hone::knn
