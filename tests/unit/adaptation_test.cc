// The decisions that real calls drive, on simulated times.
#include <linux/perf_event.h>

#include <random>

#include "kernels/launch/host_meter.h"
#include "kernels/measure/probe.h"
#include "tests/support/hopper.h"
#include "tuning/family/placement.h"
#include "tuning/live/drift.h"
#include "tuning/live/explorer.h"
#include "tuning/measure/trial.h"
#include "tuning/search/prediction.h"

namespace hone::test {
namespace {

// Times that vary by 5%, of which one in twenty is disturbed.
class Weather {
 public:
  explicit Weather(uint64_t seed) : random_(seed) {}
  double Us(double us) { return us * usual_(random_) * (random_() % 20 == 0 ? 3 : 1); }

 private:
  std::mt19937_64 random_;
  std::lognormal_distribution<> usual_{0, 0.05};
};

// How many samples it takes to raise the alarm; zero if `most` do not.
int SamplesToAlarm(Drift& drift, Weather& weather, double us, int most, int alarms = 0) {
  for (int count = 1; count <= most; ++count) {
    if (drift.Add(weather.Us(us), alarms)) return count;
  }
  return 0;
}

TEST_CASE("Only times that stay well above their own level are a drift") {
  Weather weather(GENERATE(1, 2, 3));
  Drift drift;
  CHECK(SamplesToAlarm(drift, weather, 100, 100'000) == 0);
  CHECK(SamplesToAlarm(drift, weather, 112, 10'000) == 0);
  CHECK(SamplesToAlarm(drift, weather, 900, 40) == 0);
  CHECK(SamplesToAlarm(drift, weather, 100, 40) == 0);
  const int first = SamplesToAlarm(drift, weather, 150, 200);
  CHECK((first >= 48 && first <= 80));
  CHECK(SamplesToAlarm(drift, weather, 150, 10'000) == 0);
  CHECK(SamplesToAlarm(drift, weather, 100, 200) == 0);
  CHECK(SamplesToAlarm(drift, weather, 150, 1000, 3) >= 496);
}

TEST_CASE("A steep drift gets through the back-off sooner but a burst never does") {
  Weather weather(GENERATE(1, 2, 3));
  const auto samples_after = [&](int alarms) {
    Drift drift;
    CHECK(SamplesToAlarm(drift, weather, 100, 64, alarms) == 0);
    CHECK(SamplesToAlarm(drift, weather, 1e6, 48, alarms) == 0);
    CHECK(SamplesToAlarm(drift, weather, 100, 16, alarms) == 0);
    return SamplesToAlarm(drift, weather, 1000, 10'000, alarms);
  };
  CHECK(samples_after(0) == 64);
  CHECK(samples_after(1) == 64);
  CHECK(samples_after(2) == 96);
  CHECK(samples_after(6) > 1000);
}

struct Explored {
  double regret;  // Over always using the best, without the noise.
  size_t best;
};

// A time of zero fails. `first_call` slows each strategy's first.
Explored Explore(const std::vector<double>& times, int calls, int seed, double first_call = 1) {
  Explorer explorer(std::vector<v1::Strategy>(times.size()), 0);
  Weather weather(seed);
  std::vector<int> made(times.size());
  double total = 0;
  for (int done = 0; done < calls;) {
    const auto [strategy, wanted] = explorer.Ask();
    const int count = std::min(wanted == 0 ? 100 : wanted, calls - done);
    std::vector<double> samples;
    for (int i = 0; i < count && times[strategy] > 0; ++i)
      samples.push_back(weather.Us(times[strategy]) * (made[strategy]++ == 0 ? first_call : 1));
    explorer.Tell(strategy, samples, count, count - std::ssize(samples));
    total += count * times[strategy];
    done += count;
  }
  CHECK(explorer.settled());
  return {total / calls / times[explorer.best()] - 1, explorer.best()};
}

TEST_CASE("Exploring eight strategies costs under 5% of a thousand calls") {
  for (const std::vector<double>& times :
       {std::vector<double>{8000, 7000, 6000, 5000, 4000, 3000, 2000, 1000},
        {1200, 1300, 1400, 1500, 1600, 1700, 1800, 1000}}) {
    double regret = 0;
    int found = 0;
    for (int seed = 0; seed < 100; ++seed) {
      const Explored explored = Explore(times, 1000, seed);
      found += explored.best == 7 ? 1 : 0;
      regret += (1 + explored.regret) * times[explored.best] / 1000 - 1;
    }
    CHECK(found >= 95);
    CHECK(regret / 100 < 0.05);
  }
}

TEST_CASE("Exploring outlasts failures and first calls that compile") {
  CHECK(Explore({0, 2000, 0, 1000}, 100, 0).best == 3);
  CHECK(Explore({2000, 1000}, 20'000, 0, 100).best == 1);
}

TEST_CASE("Exploring outlasts a busy spell during the best strategy's turn") {
  Explorer explorer(std::vector<v1::Strategy>(2), 0);
  explorer.Tell(0, std::vector<double>(12, 1140), 12, 0);
  explorer.Tell(1, std::vector<double>{1200, 1400, 1400, 1400, 1400}, 5, 0);
  while (!explorer.settled()) {
    const auto [strategy, calls] = explorer.Ask();
    explorer.Tell(strategy, std::vector<double>(calls, strategy == 0 ? 1140 : 1000), calls, 0);
  }
  CHECK(explorer.best() == 1);
}

TEST_CASE("Exploring gives a near tie to the first guess, and otherwise to the fastest") {
  const auto best_of = [](const std::vector<double>& times) {
    Explorer explorer(std::vector<v1::Strategy>(times.size()), 0);
    for (size_t strategy = 0; strategy < times.size(); ++strategy)
      explorer.Tell(strategy, std::vector<double>(12, times[strategy]), 12, 0);
    return explorer.best();
  };
  CHECK(best_of({1010, 1000}) == 0);
  CHECK(best_of({2000, 1010, 1000}) == 2);
}

v1::Verdict Measured(const std::string& problem,
                     std::initializer_list<std::pair<const char*, double>> ranking) {
  v1::Verdict verdict;
  Value(OnHopper(problem)).Stamp(verdict);
  verdict.mutable_roofline()->set_operations_per_second(5e13);
  verdict.mutable_roofline()->set_bytes_per_second(3e12);
  for (const auto& [name, time_us] : ranking) {
    verdict.add_ranking()->set_time_us(time_us);
    verdict.mutable_ranking()->rbegin()->mutable_strategy()->set_name(name);
  }
  return verdict;
}

Prediction Likeliest(const std::string& problem, const std::vector<v1::Verdict>& verdicts) {
  const ProblemInstance instance = Value(OnHopper(problem));
  std::vector<VerdictSummaryPtr> summaries;
  summaries.reserve(verdicts.size());
  for (const v1::Verdict& verdict : verdicts)
    summaries.push_back(std::make_shared<VerdictSummary>(instance, verdict));
  return Predict(instance, summaries).at(0);
}

TEST_CASE("A neighbour within a fifth predicts first and else the model does") {
  const std::vector verdicts = {
      Measured("matmul m=1000 n=4096 k=4096", {{"narrow", 1000}, {"steady", 1020}}),
      Measured("matmul m=4000 n=4096 k=4096", {{"wide", 4000}, {"steady", 4080}})};
  const auto predict = [&](int m) {
    return Likeliest(fmt::format("matmul m={} n=4096 k=4096", m), verdicts);
  };
  CHECK(predict(1200).strategy->name() == "narrow");
  CHECK(predict(1200).by == std::string("neighbour"));
  CHECK(predict(1210).by == std::string("model"));
  CHECK(predict(2000).strategy->name() == "steady");
  CHECK(std::abs(predict(2000).estimated_us / 2040 - 1) < 0.1);
}

void GiveTile(v1::Ranked& ranked, int tile_n, int stages) {
  ranked.mutable_strategy()->mutable_parameters()->insert({{"tile_m", 64},
                                                           {"tile_n", tile_n},
                                                           {"consumers", 1},
                                                           {"stages", stages},
                                                           {"group", 8},
                                                           {"cluster_m", 1},
                                                           {"cluster_n", 1},
                                                           {"cluster_k", 1}});
}

TEST_CASE("A bucket's finalists change places at sizes that the winner's tile fits badly") {
  v1::Verdict verdict = Measured("matmul m=256 n=4096 k=4096 dtype=bf16 layout=nt",
                                 {{"hopper", 19}, {"hopper", 21}, {"cublaslt", 22}});
  GiveTile(*verdict.mutable_ranking(0), 128, 8);
  GiveTile(*verdict.mutable_ranking(1), 256, 4);
  const auto tiles = [&](int m) {
    const ProblemInstance instance =
        Value(OnHopper(fmt::format("matmul m={} n=4096 k=4096 dtype=bf16 layout=nt", m)));
    std::vector<int64_t> widths;
    for (const Prediction& fit : Refit(instance, VerdictSummary(instance, verdict)))
      widths.push_back(fit.strategy->parameters().at("tile_n"));
    return widths;
  };
  CHECK(tiles(256) == std::vector<int64_t>{128, 256});
  CHECK(tiles(320) == std::vector<int64_t>{256, 128});
}

TEST_CASE("A neighbour's tile is not predicted for sizes at which it needs another wave") {
  std::vector verdicts = {Measured("matmul m=256 n=4096 k=4096 dtype=bf16 layout=nt",
                                   {{"hopper", 19}, {"cublaslt", 20}})};
  verdicts[0].mutable_roofline()->set_operations_per_second(8e14);
  GiveTile(*verdicts[0].mutable_ranking(0), 128, 8);
  const auto predict = [&](int m, int k) {
    const auto problem = fmt::format("matmul m={} n=4096 k={} dtype=bf16 layout=nt", m, k);
    return Likeliest(problem, verdicts).strategy->name();
  };
  CHECK(predict(256, 4224) == "hopper");
  CHECK(predict(257, 4096) == "cublaslt");
  CHECK(predict(256, 16384) == "cublaslt");  // Too far for a lead of 5% to be trusted.
}

TEST_CASE("The rule goes from sequential to a GPU as products grow") {
  v1::Environment cpu = DescribeCpu().environment();
  cpu.set_processors(16);
  cpu.add_instruction_sets("avx2");
  const v1::Environment card = Gpu();
  const auto kind = [](int side, const v1::Environment& machine) {
    const auto problem = fmt::format("matmul m={0} n={0} k={0}", side);
    return KindBySize(Value(OnHopper(problem)).cost(), machine, true);
  };
  const v1::Environment machine = MachineOf(cpu, {&card, 1});
  CHECK(kind(8, machine) == v1::STRATEGY_KIND_SEQUENTIAL);
  CHECK(kind(64, machine) == v1::STRATEGY_KIND_SIMD);
  CHECK(kind(256, machine) == v1::STRATEGY_KIND_PARALLEL);
  CHECK(kind(1536, machine) == v1::STRATEGY_KIND_HYBRID);
  CHECK(kind(8192, machine) == v1::STRATEGY_KIND_GPU);
  CHECK(kind(8192, cpu) == v1::STRATEGY_KIND_PARALLEL);
}

TEST_CASE("A sample has a rate of hits only if both counters count") {
  const auto sample = [](const HostMeter& meter) {
    const HostMeter::Reading start = meter.Start();
    while (Clock::now() - start.time < std::chrono::milliseconds(30)) {
    }
    return std::pair(meter.Since(start), start.counts[0].has_value());
  };
  const HostMeter::Event ticks{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK};
  const v1::Sample without = sample(HostMeter(ticks, {PERF_TYPE_SOFTWARE, UINT32_MAX})).first;
  CHECK(without.duration_us() >= 30'000);
  CHECK(without.cpu_utilization() > 0);
  CHECK(!without.has_cache_hit_rate());
  const auto [with, counts] = sample(HostMeter(ticks, {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY}));
  CHECK(with.cache_hit_rate() == (counts ? 1 : 0));
}

}  // namespace
}  // namespace hone::test
