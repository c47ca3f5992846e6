#pragma once

#include "kernels/families/knn/cpu_widening.h"

namespace hone::kernels::knn {

// Turns queries' scores into their outputs, as refine.cu and finish.cu do. Each thread has its own.
class CpuRefiner {
 public:
  CpuRefiner(Metric metric, const Search& search, const MetricLoops& loops, int dtype,
             const VectorNote* notes)
      : metric_(metric),
        search_(search),
        loops_(loops),
        notes_(notes),
        vectors_(search.vectors, dtype, search.ruler.dim) {}

  void WriteNearest(i64 index, const CpuQuery& query, const float* scores);

  // In the place of the scores.
  void WriteDistances(i64 index, const CpuQuery& query);

 private:
  void RankGroups(const float* scores);
  void Examine(Key group, const CpuQuery& query);
  void RaiseBar(const CpuQuery& query);

  Metric metric_;
  const Search& search_;
  MetricLoops loops_;
  const VectorNote* notes_;
  Widener vectors_;
  std::vector<Key> groups_;   // The best, in order.
  std::vector<Key> nearest_;  // Those that passed the bar.
  Bar bar_;
};

}  // namespace hone::kernels::knn
