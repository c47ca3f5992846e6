// The GPU's reference, for a METRIC and vectors of the type ELEMENT. A block takes a query, keeps
// all its distances, and takes out the nearest k times.
#include "kernels/families/knn/exact_distance.h"

namespace hone::kernels::knn {

constexpr int kThreads = 1024;

struct EightLanes {
  i64 first = threadIdx.x % 8;
  i64 step = 8;

  static double Sum(double value) {
    for (int lanes = 4; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
    return value;
  }
  static double Largest(double value) {
    for (int lanes = 4; lanes > 0; lanes /= 2)
      value = fmax(value, __shfl_xor_sync(~0u, value, lanes));
    return value;
  }
};

struct Neighbour {
  float distance = kInfinity<float>;
  u32 index = ~0u;

  void Take(const Neighbour& other) {
    if (other.distance < distance || (other.distance == distance && other.index < index))
      *this = other;
  }
};

inline Neighbour NearestOfBlock(Neighbour mine) {
  __shared__ float distances[32];
  __shared__ u32 indices[32];
  for (int stage = 0;; ++stage) {
    for (int lanes = 16; lanes > 0; lanes /= 2)
      mine.Take(
          {__shfl_xor_sync(~0u, mine.distance, lanes), __shfl_xor_sync(~0u, mine.index, lanes)});
    __syncthreads();
    if (stage == 1) return mine;
    if (threadIdx.x % 32 == 0)
      distances[threadIdx.x / 32] = mine.distance, indices[threadIdx.x / 32] = mine.index;
    __syncthreads();
    mine = {distances[threadIdx.x % 32], indices[threadIdx.x % 32]};
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    hone_knn_reference(const __grid_constant__ Search search) {
  const i64 count = search.vector_count;
  float* const row = &search.scores.At<float>(blockIdx.x, 0);
  for (i64 query = blockIdx.x; query < search.query_count; query += gridDim.x) {
    for (i64 first = 0; first < count; first += kThreads / 8) {
      const i64 vector = first + threadIdx.x / 8;
      const double distance =
          DefinedDistance<ELEMENT>(METRIC, search, query, min(vector, count - 1), EightLanes{});
      if (threadIdx.x % 8 != 0 || vector >= count) continue;
      if (search.indices.data == nullptr)
        WriteDefined(METRIC, search, query, vector, 0, distance);
      else
        row[vector] = distance;
    }
    __syncthreads();

    // Each thread minds a stripe. One that is taken out becomes NaN, and its stripe is searched
    // again.
    Neighbour of_stripe;
    for (i64 i = threadIdx.x; search.k > 0 && i < count; i += kThreads)
      of_stripe.Take({row[i], u32(i)});
    for (int place = 0; place < search.k; ++place) {
      const Neighbour nearest = NearestOfBlock(of_stripe);
      if (threadIdx.x == 0)
        WriteDefined(METRIC, search, query, place, int(nearest.index), nearest.distance);
      Neighbour next;
      for (i64 i = nearest.index % kThreads + threadIdx.x * kThreads; i < count;
           i += kThreads * kThreads) {
        if (i == nearest.index) row[i] = nanf("");
        next.Take({row[i], u32(i)});
      }
      next = NearestOfBlock(next);
      if (threadIdx.x == nearest.index % kThreads) of_stripe = next;
    }
  }
}

}  // namespace hone::kernels::knn
