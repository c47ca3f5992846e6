// Sorts the pairs by expert, and copies each one's token to its row. Every block counts all pairs,
// which costs less than a launch for that would. The order within an expert is left to chance,
// since no row's result depends on where it lies.
//
// Constants: the types ELEMENT and INDEX; and WIDTH, the elements of x in a vector.
#include "kernels/device/run.cuh"
#include "kernels/families/experts/routing.h"

namespace hone::kernels::experts {

using Vector = Run<ELEMENT, WIDTH>;
constexpr int kInFlight = 8;

__forceinline__ void CopyRow(const Routing& r, int token, int place) {
  ELEMENT* const row = static_cast<ELEMENT*>(r.rows) + place * r.pitch;
#pragma unroll 1
  for (int first = Lane() * WIDTH; first < r.hidden; first += 32 * WIDTH * kInFlight) {
    Vector vectors[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (const int at = first + 32 * WIDTH * i; at < r.hidden)
        vectors[i] = Vector::Load(&r.x.At<ELEMENT>(0, token, at));
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (const int at = first + 32 * WIDTH * i; at < r.hidden) vectors[i].Store(row + at);
    }
  }
}

// A block takes `share` pairs.
extern "C" __global__ void __launch_bounds__(1024) hone_experts_gather(const Routing r, int share) {
  // For each expert: its pairs before this block's, which become its next free row; and the others.
  int* const next = &Shared<int>(SharedMemory());
  int* const later = next + r.experts;
  for (int i = threadIdx.x; i < 2 * r.experts; i += blockDim.x) next[i] = 0;
  __syncthreads();
  AwaitPreviousKernel();

  const int first = blockIdx.x * share;
#pragma unroll 1
  for (int pair = threadIdx.x; pair < r.pairs(); pair += kInFlight * blockDim.x) {
    int experts[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int at = pair + i * blockDim.x;
      experts[i] = at < r.pairs() ? r.ExpertOf<INDEX>(at) : -1;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (experts[i] >= 0)
        atomicAdd((pair + i * int(blockDim.x) < first ? next : later) + experts[i], 1);
    }
  }
  __syncthreads();

  if (Warp() == 0) {
    int end = 0;
    for (int expert = Lane(); expert - int(Lane()) < r.experts; expert += 32) {
      const int count = expert < r.experts ? next[expert] + later[expert] : 0;
      end = __shfl_sync(~0u, end, 31) + SumUpToLane(count);
      if (expert >= r.experts) continue;
      next[expert] += end - count;
      if (blockIdx.x == 0) r.ends[expert] = end;
    }
  }
  __syncthreads();

  for (int pair = first + Warp(); pair < min(first + share, r.pairs()); pair += blockDim.x / 32) {
    int place = -1;
    if (Lane() == 0) {
      if (const int expert = r.ExpertOf<INDEX>(pair); expert >= 0)
        place = atomicAdd(next + expert, 1);
      r.places[pair] = place;
    }
    place = __shfl_sync(~0u, place, 0);
    if (place >= 0) CopyRow(r, pair / r.top, place);
  }
}

}  // namespace hone::kernels::experts
