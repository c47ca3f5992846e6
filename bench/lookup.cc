// The cost of asking: a Resolve that hits in a large store while a tune runs, beside an empty call;
// and on a GPU a hit in the client's cache, and a plan's launch beside a bare one.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "bench/host_timer.h"
#include "bench/scratch_daemon.h"
#include "kernels/families/builtin.h"
#include "storage/store.h"
#include "tuning/trial.h"
#if HONE_HAS_CUDA
#include "bench/launch_cost.h"
#endif

namespace hone::bench {
namespace {

constexpr int kVerdicts = 100'000;

v1::Problem Linear(int index) {
  const int64_t m = 1 + index % 1000;
  const int64_t n = int64_t{64} * (1 + index / 1000);
  return *Call("matmul")
              .Input(v1::DTYPE_BF16, {m, 512})
              .Input(v1::DTYPE_BF16, {512, n}, {1, 512})
              .ToProblem();
}

// Tuning this many would take hours, so each gets a copy of one real verdict.
Status Populate(const Config& config, const v1::Verdict& model) {
  const Registry registry = BuiltinFamilies();
  HONE_ASSIGN_OR_RETURN(Database database, Database::Open(config.store, Database::Mode::kWrite));
  return database.Transaction([&] {
    for (int i = 0; i < kVerdicts; ++i) {
      HONE_ASSIGN_OR_RETURN(const Subject subject,
                            registry.Find(Linear(i), model.key().environment()));
      v1::Verdict verdict = model;
      subject.Stamp(verdict);
      HONE_RETURN_IF_ERROR(WriteVerdict(database, verdict));
    }
    return OkStatus();
  });
}

Status MeasureResolve(const Connection& daemon) {
  // Keeps the daemon tuning until the measuring is done.
  const std::jthread tuning([&](const std::stop_token& stop) {
    v1::TuneRequest request;
    request.set_force(true);
    *request.mutable_query() = daemon.QueryFor(*Call("matmul")
                                                    .Input(v1::DTYPE_BF16, {256, 256})
                                                    .Input(v1::DTYPE_BF16, {256, 256})
                                                    .ToProblem());
    while (daemon.Tune(request, {}, stop).ok()) {
    }
  });

  std::vector<int> indices(kVerdicts);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::shuffle(indices, std::random_device());
  constexpr int kRounds = 20'000;
  std::vector<v1::ResolveRequest> requests(kRounds);
  for (int i = 0; i < kRounds; ++i) {
    *requests[i].mutable_query() = daemon.QueryFor(Linear(indices[i]));
    requests[i].set_on_miss(v1::ON_MISS_FAIL);
  }
  // Each round has a key that nobody has asked for, and one that was asked for long before.
  Status status;
  size_t round = 0;
  const auto [empty_ns, first_ns, again_ns] = MedianNs(
      kRounds, 1, [&] { status.Update(daemon.Ping()); },
      [&] { status.Update(daemon.Resolve(requests[round]).status()); },
      [&] { status.Update(daemon.Resolve(requests[round++ / 2]).status()); });
  HONE_RETURN_IF_ERROR(status);
  HONE_ASSIGN_OR_RETURN(const v1::GetStatsResponse stats, daemon.GetStats());
  fmt::print("{}\n", nlohmann::ordered_json({{"empty_call_us", empty_ns / 1e3},
                                             {"first_resolve_us", first_ns / 1e3},
                                             {"repeated_resolve_us", again_ns / 1e3},
                                             {"verdicts", stats.verdicts()},
                                             {"tunes_meanwhile", stats.tunes()}})
                         .dump());
  return OkStatus();
}

Status Measure(const Config& config, Client& client) {
  const Connection& daemon = client.connection();
  v1::TuneRequest request;
  *request.mutable_query() = daemon.QueryFor(Linear(kVerdicts + 999));
  HONE_RETURN_IF_ERROR(daemon.Tune(request).status());
  HONE_ASSIGN_OR_RETURN(const auto tuned, daemon.ListVerdicts());
#if HONE_HAS_CUDA
  if (tuned.at(0).verdict().key().environment().kind() == v1::DEVICE_KIND_GPU)
    HONE_RETURN_IF_ERROR(MeasureLaunch(client));
#endif
  HONE_RETURN_IF_ERROR(daemon.Stop().status());

  // With one of our kernels as the winner, an answer has a module and tensor maps: the most work.
  v1::Verdict model = tuned.at(0).verdict();
  std::ranges::stable_partition(*model.mutable_ranking(), [](const v1::Ranked& ranked) {
    return ranked.strategy().name() == "hopper";
  });
  model.set_provisional(false);
  HONE_RETURN_IF_ERROR(Populate(config, model));
  const Clock::time_point start = Clock::now();
  HONE_RETURN_IF_ERROR(daemon.Ping());
  fmt::print("{{\"start_s\": {:.2f}}}\n", Seconds(Clock::now() - start).count());
  return MeasureResolve(daemon);
}

}  // namespace
}  // namespace hone::bench

int main() { return hone::bench::WithScratchDaemon(hone::bench::Measure); }
