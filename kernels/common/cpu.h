// What the families' strategies for the CPU share.
#pragma once

#include <absl/functional/function_ref.h>

#include <set>

#include "base/numbers.h"
#include "base/status.h"
#include "hone/v1/verdict.pb.h"
#include "kernels/common/guesses.h"
#include "kernels/instruction_set.h"

namespace hone::kernels {

// Half may be one thread a core, and a small product cannot pay for waking many.
inline std::set<int64_t> ThreadCounts(int64_t processors) {
  return {1, CeilDiv(processors, 4), CeilDiv(processors, 2), processors};
}

// The parameters `isa` and `threads`, which also give a strategy its kind and name.
struct CpuTeam {
  int64_t instruction_set;
  int64_t threads;

  // All that the CPU has, widest and largest first.
  static std::vector<CpuTeam> All(const v1::Environment& cpu);
  static StatusOr<CpuTeam> Of(const v1::Strategy& strategy, const v1::Environment& cpu);

  v1::Strategy ToStrategy() const;

  // Calls work(thread, begin, end) on each thread, for equal parts of 0 to `count`.
  void Share(int64_t count, absl::FunctionRef<void(int64_t, int64_t, int64_t)> work) const;
};

// Every team, for work that takes so many cycles in plain C++ on one thread.
Guesses TeamGuesses(const v1::Environment& cpu, double cycles, bool has_vectors = true);

}  // namespace hone::kernels
