#pragma once

#include <functional>
#include <span>

#include "client/cli/commands.h"
#include "client/formats/definition.h"

namespace hone::cli {

// A problem that the command line or a workload names.
struct Asked {
  v1::Query query;
  std::shared_ptr<const DefinitionFile> file = {};  // Null for a built-in operation.
};

// Where a problem is in its workload.
struct Position {
  size_t index = 0;
  size_t count = 1;
  size_t untuned_after = 0;  // Later problems that are likely to need measuring.
  std::span<const Asked> later = {};
};

// The problem that the words give, of which the first is an operation or a kernel's file.
StatusOr<v1::Problem> ProblemOf(std::span<const std::string> words);

// Adds the invocation's device and level. If the operation is a kernel's file, it defines that.
StatusOr<Asked> Ask(const Invocation& invocation, const Connection& daemon, v1::Problem problem);

// Fails with kNotFound, and the reason, if there is none.
Status RequireVerdict(const v1::ExplainResponse& explained);

// Refuses a file to write that is the daemon's store.
Status CheckNotStore(const std::string& path, const Connection& daemon);

// Calls `handle` for the invocation's problem, or for each line of its file. A file with a bad line
// is refused whole. If a line then fails, the others are still handled.
Status ForEachProblem(const Invocation& invocation, const Connection& daemon,
                      const std::function<Status(const Asked&, const Position&)>& handle);

}  // namespace hone::cli
