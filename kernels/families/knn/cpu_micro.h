// The CPU's loops over vectors that are contiguous and already widened.
#pragma once

#include "kernels/families/knn/search.h"

namespace hone::knn {

struct FloatRows {
  const float* data;
  i64 pitch;
  i64 count;

  const float* operator[](i64 row) const { return data + row * pitch; }
};

struct Measured {
  float distance;
  double squares;  // Of the vector.
};

// One query, for measuring in f64.
struct ExactQuery {
  const float* values;
  Moments<double> moments;
  double mean;     // Zero but for Pearson's metric.
  double squares;  // About that.
};

// For one metric. A table of sums has a row of `pitch` for each vector, and a column for each
// query.
struct MetricLoops {
  // Finds the vectors' terms, and with any queries their table of sums.
  void (*survey)(FloatRows vectors, FloatRows queries, const Ruler& ruler, Terms* terms,
                 float* sums, i64 pitch);

  // Gives each column of such a table its least score. A lone row's NaN is kept.
  void (*score)(FloatRows sums, i64 columns, const Terms* of_vectors, const Terms* of_queries,
                float* least);

  ExactQuery (*prepare)(const float* query, const Ruler& ruler);
  Measured (*measure)(const ExactQuery& query, const float* vector, const Ruler& ruler);
};

// For an index of kInstructionSets, or kPortable.
MetricLoops MetricLoopsOf(Metric metric, i64 instruction_set);

}  // namespace hone::knn
