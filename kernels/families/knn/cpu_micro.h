// The CPU's loops over vectors that are contiguous and already widened.
#pragma once

#include "kernels/families/knn/bounds.h"

namespace hone::kernels::knn {

enum class Standing {
  kScored,
  kUnscored,  // See DefiesScoring.
  kSurplus,   // At least k copies come before it, so it is never among the nearest.
};

// What scores need to know of a vector.
struct VectorNote {
  Terms terms{};
  Standing standing = Standing::kScored;
};

struct CpuQuery : ExactQuery {
  const float* values;
};

struct FloatRows {
  const float* data;
  i64 pitch;
  i64 count;

  const float* operator[](i64 row) const { return data + row * pitch; }
};

// For one metric. A table of sums has a row of `pitch` for each vector, and a column for each
// query.
struct MetricLoops {
  // Finds the vectors' notes unless those are null, and with any queries their table of sums.
  void (*survey)(FloatRows vectors, FloatRows queries, const Ruler& ruler, VectorNote* notes,
                 float* sums, i64 pitch);

  // Gives each column of such a table its least score, leaving out NaNs. An unscored vector's is
  // minus infinity, and a surplus one has none.
  void (*score)(FloatRows sums, i64 columns, const VectorNote* notes, const Terms* of_queries,
                float* least);

  // Turns a query's scores for the whole matrix into its outputs, or where in doubt into NaNs.
  // Returns whether any is in doubt.
  bool (*convert)(const Search& search, i64 index, const CpuQuery& query, const VectorNote* notes);

  CpuQuery (*prepare)(const float* query, const Ruler& ruler);
  float (*measure)(const CpuQuery& query, const float* vector, const Ruler& ruler);
};

// For an index of kInstructionSets, or kPortable.
MetricLoops MetricLoopsOf(Metric metric, i64 instruction_set);

}  // namespace hone::kernels::knn
