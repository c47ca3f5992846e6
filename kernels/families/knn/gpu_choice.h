// One way to run a search on a GPU. The scorers on the product engine's loops have those loops'
// parameters too.
#pragma once

#include "kernels/families/knn/describe.h"
#include "kernels/product/job.h"

namespace hone::kernels::knn {

// A strategy's parameters, as docs/knn.md describes them.
struct SearchChoice {
  int span = 0;     // Vectors in a group.
  int batch = 0;    // Queries at a time, in units of 256; zero for all.
  int threads = 0;  // That refine a query.
  int pack = 0;     // These two are for the main loops,
  int pointed = 0;
  int lanes = 0;  // these for "stream",
  int tile_q = 0;
  int tile_v = 0;  // this is for "gemv" too,
  int depth = 0;   // and this only for that.

  static SearchChoice Of(const v1::Strategy& strategy);
  void AddTo(v1::Strategy& strategy) const;

  int64_t QueriesAtOnce(const Task& task) const;
};

inline constexpr int kMostBatches = 256;

// The queries by the vectors. The epilogue writes the least score of each group to `search`.
product::Job JobOf(const Task& task, const SearchChoice& choice, v1::Argument search = {});

// The elements in one load of a kernel that reads vectors by itself.
int WidthOf(const Task& task);

// Whether "gemv" can score it.
bool SuitsGemv(const Task& task, const v1::Environment& gpu);

}  // namespace hone::kernels::knn
