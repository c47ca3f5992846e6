// Tunes each problem of a workload for the CPU twice, on its proxy and at its full size, and then
// times both winners at full size. Prints one JSON object a line. docs/benchmarks.md has the
// method.
#include <nlohmann/json.hpp>

#include "bench/scratch_daemon.h"
#include "client/formats/text_file.h"
#include "client/formats/workload.h"
#include "kernels/families/builtin.h"
#include "kernels/measure/testbed.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"
#include "tuning/search/race.h"

namespace hone::bench {
namespace {

constexpr int kPasses = 40;

struct Tuned {
  v1::Verdict verdict;
  Seconds took;
};

// It leaves nothing in the store for the next tune to start from.
StatusOr<Tuned> TuneAfresh(const Connection& daemon, const v1::TuneRequest& request) {
  const Clock::time_point start = Clock::now();
  HONE_RETURN_IF_ERROR(daemon.Tune(request).status());
  const Seconds took = Clock::now() - start;
  HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(request.query()));
  v1::Selection selection;
  *selection.mutable_query() = request.query();
  HONE_RETURN_IF_ERROR(daemon.Forget(selection).status());
  return Tuned{explained.verdict(), took};
}

// Checks the two winners against the reference, and has them take turns.
StatusOr<std::array<v1::Trial, 2>> TimeWinners(const std::array<v1::Verdict, 2>& verdicts) {
  const Registry registry = kernels::BuiltinFamilies();
  const v1::Key& key = verdicts[0].key();
  HONE_ASSIGN_OR_RETURN(const ProblemInstance instance,
                        registry.Find(key.problem(), key.environment()));
  const kernels::Loader loader({.functions = registry.AllHostFunctions()});
  const Reference reference = instance.MakeReference();
  const std::unique_ptr<kernels::Device> cpu = kernels::OpenCpu();
  HONE_ASSIGN_OR_RETURN(const auto instruments, cpu->NewInstruments(""));
  HONE_ASSIGN_OR_RETURN(const kernels::Launcher exact, loader.Load(reference.plan, {}));
  HONE_ASSIGN_OR_RETURN(const auto testbed,
                        kernels::Testbed::Open(*cpu, *instruments, instance.problem(), exact,
                                               reference.checks, false, reference.slab));
  std::array<kernels::Launcher, 2> winners;
  for (size_t i = 0; i < winners.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(const v1::Plan plan, instance.Plan(verdicts.at(i).ranking(0).strategy()));
    HONE_ASSIGN_OR_RETURN(winners.at(i), loader.Load(plan, {}));
    HONE_RETURN_IF_ERROR(testbed->Verify(winners.at(i)));
  }
  std::array<v1::Trial, 2> trials;
  for (int pass = 0; pass < kPasses; ++pass) {
    const size_t first = pass % 2;
    const std::array<const kernels::Launcher*, 2> order = {&winners.at(first),
                                                           &winners.at(1 - first)};
    HONE_ASSIGN_OR_RETURN(const std::vector<double> times, testbed->Time(order, false));
    trials.at(first).add_samples_us(times[0]);
    trials.at(1 - first).add_samples_us(times[1]);
  }
  return trials;
}

Status Measure(const Connection& daemon, const v1::Problem& problem) {
  v1::TuneRequest request;
  *request.mutable_query() = daemon.QueryFor(problem);
  request.mutable_query()->mutable_device()->set_kind(v1::DEVICE_KIND_CPU);
  HONE_ASSIGN_OR_RETURN(const Tuned usual, TuneAfresh(daemon, request));
  // This level has no proxy, and the budget holds it to as many candidates.
  request.mutable_query()->set_level(v1::LEVEL_EXTENSIVE);
  request.set_budget_evaluations(usual.verdict.trials());
  HONE_ASSIGN_OR_RETURN(const Tuned whole, TuneAfresh(daemon, request));
  HONE_ASSIGN_OR_RETURN(const auto trials, TimeWinners({usual.verdict, whole.verdict}));

  const auto rounded = [](double value) { return std::round(value * 100) / 100; };
  const v1::Ranked& winner = usual.verdict.ranking(0);
  fmt::print("{}\n",
             nlohmann::ordered_json(
                 {{"problem", usual.verdict.label()},
                  {"proxy", usual.verdict.proxy()},
                  {"tune_s", rounded(usual.took.count())},
                  {"whole_tune_s", rounded(whole.took.count())},
                  {"slower_percent", rounded(100 * std::expm1(GapOf(trials[0], trials[1]).value))},
                  {"estimated_ms", rounded(winner.time_us() / 1e3)},
                  {"measured_ms", rounded(MedianUs(trials[0]) / 1e3)},
                  {"strategy", StrategyText(winner.strategy())},
                  {"whole_strategy", StrategyText(whole.verdict.ranking(0).strategy())}})
                 .dump());
  return std::fflush(stdout) == 0 ? OkStatus() : SystemError("cannot print");
}

Status MeasureAll(const Connection& daemon, const char* file) {
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  HONE_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ParseWorkload(text, file));
  for (const WorkloadLine& line : lines) HONE_RETURN_IF_ERROR(Measure(daemon, line.problem));
  return OkStatus();
}

}  // namespace
}  // namespace hone::bench

int main(int count, char** arguments) {
  if (count != 2) {
    fmt::print(stderr, "usage: proxy_bench WORKLOAD\n");
    return 2;
  }
  return hone::bench::WithScratchDaemon([&](const hone::Config&, hone::Client& client) {
    return hone::bench::MeasureAll(client.connection(), arguments[1]);
  });
}
