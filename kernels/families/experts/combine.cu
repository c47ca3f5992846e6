// Adds up each token's rows, in the order of its choices.
//
// Constants: the types ELEMENT and SHARE; and WIDTH, the elements of the output in a vector.
#include "kernels/device/run.cuh"
#include "kernels/families/experts/routing.h"

namespace hone::kernels::experts {

using Vector = Run<ELEMENT, WIDTH>;
constexpr int kInFlight = 8;

extern "C" __global__ void __launch_bounds__(128) hone_experts_combine(const Routing r) {
  const int token = blockIdx.x;
  const int top = r.top.value;
  AwaitPreviousKernel();
  for (int column = (blockIdx.y * blockDim.x + threadIdx.x) * WIDTH; column < r.hidden;
       column += gridDim.y * blockDim.x * WIDTH) {
    Vector::Wide sums{};
#pragma unroll 1
    for (int first = 0; first < top; first += kInFlight) {
      Vector rows[kInFlight] = {};
      float shares[kInFlight] = {};
      int places[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        places[i] = first + i < top ? r.places[token * top + first + i] : -1;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (places[i] < 0) continue;
        rows[i] = Vector::Load(static_cast<const ELEMENT*>(r.rows) + places[i] * r.pitch + column);
        shares[i] = Widen(r.shares.At<SHARE>(0, token, first + i));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const Vector::Wide row = rows[i].Widened();
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) sums.values[j] += shares[i] * row.values[j];
      }
    }
    Vector::Narrowed(sums).Store(&r.output.At<ELEMENT>(0, token, column));
  }
}

}  // namespace hone::kernels::experts
