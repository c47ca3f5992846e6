#pragma once

#include "kernels/families/knn/cpu_widening.h"

namespace hone::knn {

// Turns queries' scores into their outputs, as refine.cu and finish.cu do. Each thread has its own.
class CpuRefiner {
 public:
  CpuRefiner(Metric metric, const Search& search, const MetricLoops& loops, int dtype)
      : metric_(metric),
        search_(search),
        loops_(loops),
        vectors_(search.vectors, dtype, search.ruler.dim) {}

  void WriteNearest(i64 index, const ExactQuery& query, const float* scores);

  // In the place of the scores.
  void WriteDistances(i64 index, const ExactQuery& query, const Terms* of_vectors);

 private:
  Key KeyOfLastKeptGroup(const float* scores);
  void Examine(const Selection& selection, const ExactQuery& query, const float* scores);
  void Prune();

  Metric metric_;
  const Search& search_;
  MetricLoops loops_;
  Widener vectors_;
  std::vector<Key> keys_;
  Key worst_ = kNoKey;  // No key beyond it can be kept.
  double longest_ = 0;  // Squared, of the finite vectors that were measured.
};

}  // namespace hone::knn
