#pragma once

#include <optional>

#include "kernels/families/knn/search.h"
#include "kernels/product/product.h"
#include "tuning/family/family.h"

namespace hone::kernels::knn {

// For the operations "knn" and "distances".
StatusOr<Description> Describe(const v1::Problem& request);

// Takes a problem that Describe returned.
Scaling ScalingOf(const v1::Problem& problem);

// A problem in the terms that its strategies think in.
struct Task {
  Metric metric;
  Search search;  // With no addresses yet. For the whole matrix, k is zero.
  product::Buffer queries, vectors;
  int workspace_slot;

  bool selects() const { return search.k > 0; }
  int element_bytes() const;
};

// Takes a problem that Describe returned.
Task TaskOf(const v1::Problem& problem);

// Where a plan keeps things, in bytes from the start of its workspace.
struct Places {
  int64_t scores = 0;
  int64_t query_terms = 0;
  int64_t vector_terms = 0;
  int64_t keys = 0;
  int64_t pointers = 0;
  std::optional<int64_t> surplus;
};

// The Search for `count` of the queries from `first` on.
v1::Argument SearchArgument(const Task& task, const Places& places, int64_t first, int64_t count);

}  // namespace hone::kernels::knn
