// The ways to walk a call's inputs row by row, for a search that rearranges them.
#pragma once

#include "client/cpp/autotune/candidates.h"
#include "client/cpp/autotune/evidence.h"

namespace hone::internal {

// Equally many rows in each of some inputs, which move together as a table's columns do.
struct Line {
  struct Column {
    size_t input = 0;
    kernels::Buffer rows;  // From the start of the first to the end of the last.
    int64_t step_bytes = 0;
    bool is_every_element = false;
  };

  int64_t length = 0;
  std::vector<Column> columns;
  bool is_sorted = false;  // A function may rely on that, so the rows must stay so.
};

// Whether the reference makes much less of it, so that its ends may leave no trace in the result.
bool IsReduced(const Argument& input, const Evidence& evidence);

// One for each axis of the inputs, the longest first. What is not safe to rearrange is left out.
StatusOr<std::vector<Line>> LinesOf(kernels::Gauges& gauges, std::span<const Argument> inputs,
                                    const Evidence& evidence);

}  // namespace hone::internal
