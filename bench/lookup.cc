// The cost of asking: a Resolve that hits in a large store while a tune runs, beside an empty call;
// and on a GPU a hit in the client's cache, and a plan's launch beside a bare one.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "bench/full_store.h"
#include "bench/host_timer.h"
#include "bench/scratch_daemon.h"
#if HONE_HAS_CUDA
#include "bench/launch_cost.h"
#endif

namespace hone::bench {
namespace {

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
  HONE_ASSIGN_OR_RETURN(const v1::Verdict model, TuneModel(daemon));
#if HONE_HAS_CUDA
  if (model.key().environment().kind() == v1::DEVICE_KIND_GPU)
    HONE_RETURN_IF_ERROR(MeasureLaunch(client));
#endif
  HONE_RETURN_IF_ERROR(daemon.Stop().status());
  HONE_RETURN_IF_ERROR(Populate(config, model));
  const Clock::time_point start = Clock::now();
  HONE_RETURN_IF_ERROR(daemon.Ping());
  fmt::print("{{\"start_s\": {:.2f}}}\n", Seconds(Clock::now() - start).count());
  return MeasureResolve(daemon);
}

}  // namespace
}  // namespace hone::bench

int main() { return hone::bench::WithScratchDaemon(hone::bench::Measure); }
