// A store with as many verdicts as a large fleet's.
#pragma once

#include <algorithm>

#include "client/cpp/client.h"
#include "kernels/families/builtin.h"
#include "storage/store.h"

namespace hone::bench {

inline constexpr int kVerdicts = 100'000;

inline v1::Problem Linear(int index) {
  const int64_t m = 1 + index % 1000;
  const int64_t n = int64_t{64} * (1 + index / 1000);
  return *Call("matmul")
              .Input(v1::DTYPE_BF16, {m, 512})
              .Input(v1::DTYPE_BF16, {512, n}, {1, 512})
              .ToProblem();
}

// A real verdict, for a problem that is none of those.
inline StatusOr<v1::Verdict> TuneModel(const Connection& daemon) {
  v1::TuneRequest request;
  *request.mutable_query() = daemon.QueryFor(Linear(kVerdicts + 999));
  HONE_RETURN_IF_ERROR(daemon.Tune(request).status());
  HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(request.query()));
  return explained.verdict();
}

// The daemon must be stopped. Tuning this many would take hours, so each gets a copy of one real
// verdict.
inline Status Populate(const Config& config, v1::Verdict model, int count = kVerdicts) {
  // With one of our kernels as the winner, an answer has a module and tensor maps: the most work.
  std::ranges::stable_partition(*model.mutable_ranking(), [](const v1::Ranked& ranked) {
    return ranked.strategy().name() == "hopper";
  });
  model.set_provisional(false);
  const std::string stored = model.key().id();
  const Registry registry = kernels::BuiltinFamilies();
  HONE_ASSIGN_OR_RETURN(storage::Database database,
                        storage::Database::Open(config.store, storage::Database::Mode::kWrite));
  return database.Transaction([&] {
    for (int i = 0; i < count; ++i) {
      HONE_ASSIGN_OR_RETURN(const ProblemInstance instance,
                            registry.Find(Linear(i), model.key().environment()));
      if (instance.key().id() == stored) continue;
      instance.Stamp(model);
      HONE_RETURN_IF_ERROR(storage::WriteVerdict(database, model, 0));
    }
    return OkStatus();
  });
}

}  // namespace hone::bench
