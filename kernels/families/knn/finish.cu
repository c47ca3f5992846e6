// Turns a whole matrix of scores into distances. A warp takes a stretch of a row, and measures anew
// where the score is in doubt.
#include "kernels/device/divisor.h"
#include "kernels/families/knn/gang.cuh"

namespace hone::kernels::knn {

extern "C" __global__ void __launch_bounds__(128)
    hone_knn_finish(const __grid_constant__ Search search, const Divisor stretches, int stretch) {
  const u32 warp = blockIdx.x * 4 + Warp();
  const int query = warp / stretches;
  AwaitPreviousKernel();
  if (query >= search.query_count) return;
  const Yardstick<32> yardstick(search, query);
  const auto length = static_cast<float>(yardstick.query().moments.Length(kMetric, search.ruler));
  const int begin = warp % stretches * stretch;
  for (int first = begin; first < min(begin + stretch, search.vector_count); first += 32) {
    const int vector = min(first + int(Lane()), search.vector_count - 1);
    const bool exists = first + Lane() < search.vector_count;
    float& place = search.distances.At<float>(query, vector);
    float distance = DistanceOfScore(kMetric, exists ? place : 0, length, search.ruler);
    const Terms terms = TermsAt(search.vector_terms, kMetric == Metric::kPearson ? 2 : 0, vector);
    u32 doubtful = __ballot_sync(
        ~0u, exists && yardstick.query().Doubts(kMetric, distance, length, terms, search.ruler));
    for (; doubtful != 0; doubtful &= doubtful - 1) {
      const int lane = __ffs(doubtful) - 1;
      yardstick.Measure({first + lane},
                        [&](int, float exact) { distance = Lane() == lane ? exact : distance; });
    }
    if (exists) place = kMetric == Metric::kDot ? 0 - distance : distance;
  }
}

}  // namespace hone::kernels::knn
