#pragma once

#include "config/config.h"
#include "server/resolve/query.h"
#include "server/resolve/resolution.h"
#include "server/stats/counters.h"
#include "server/worker/module_cache.h"

namespace hone::server {

// An AnswerBuilder turns a Resolution into the answer that a client gets. It picks the best
// strategy that the caller can launch, has the plan's modules compiled, says whether the verdict is
// saved, and adds the answer to the statistics.
//
// It may wait for a compiler. It fails with kFailedPrecondition if no strategy meets the caller's
// constraints.
//
// Thread-safe.
class AnswerBuilder {
 public:
  // The arguments must outlive it.
  AnswerBuilder(const Config& config, const storage::Store& store, ModuleCache& modules,
                Counters& counters)
      : config_(config), store_(store), modules_(modules), counters_(counters) {}

  StatusOr<v1::Answer> Build(const CheckedQuery& query, const Resolution& resolution) const;

  // Counts a request as a hit or a miss. Call it once for each.
  void Count(const CheckedQuery& query, bool hit) const;

 private:
  const Config& config_;
  const storage::Store& store_;
  ModuleCache& modules_;
  Counters& counters_;
};

}  // namespace hone::server
