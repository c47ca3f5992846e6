#pragma once

#include <functional>

#include "client/cli/commands.h"

namespace hone::cli {

// A query for `problem`, with the invocation's device and level.
StatusOr<v1::Query> QueryFor(const Invocation& invocation, const Connection& daemon,
                             v1::Problem problem);

// Where a problem is in its workload.
struct Position {
  size_t index = 0;
  size_t count = 1;
  size_t untuned_after = 0;  // Later problems that are likely to need measuring.
};

// Calls `handle` for the invocation's problem, or for each line of its file. A file with a bad line
// is refused whole. If a line then fails, the others are still handled.
Status ForEachQuery(const Invocation& invocation, const Connection& daemon,
                    const std::function<Status(const v1::Query&, const Position&)>& handle);

}  // namespace hone::cli
