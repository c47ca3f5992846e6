#include "kernels/common/cpu.h"

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <ranges>

#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"

namespace hone::kernels {
namespace {

std::string_view NameOfSet(int64_t index) {
  return index == kPortable ? "portable" : kInstructionSets.at(index).name;
}

std::vector<int64_t> InstructionSetsOf(const v1::Environment& cpu) {
  std::vector<int64_t> sets;
  for (int64_t index = 0; index < std::ssize(kInstructionSets); ++index) {
    if (std::ranges::count(cpu.instruction_sets(), NameOfSet(index)) > 0) sets.push_back(index);
  }
  sets.push_back(kPortable);
  return sets;
}

}  // namespace

std::vector<CpuTeam> CpuTeam::All(const v1::Environment& cpu) {
  const std::set<int64_t> counts = ThreadCounts(cpu.processors());
  std::vector<CpuTeam> teams;
  for (const int64_t set : InstructionSetsOf(cpu)) {
    for (const int64_t threads : std::views::reverse(counts)) teams.push_back({set, threads});
  }
  return teams;
}

StatusOr<CpuTeam> CpuTeam::Of(const v1::Strategy& strategy, const v1::Environment& cpu) {
  const int64_t threads = ParameterOf(strategy, "threads");
  if (threads < 1 || threads > cpu.processors())
    return Ineligible("this CPU has {} threads", cpu.processors());
  for (const int64_t set : InstructionSetsOf(cpu)) {
    if (strategy.words().contains("isa") && strategy.words().at("isa") == NameOfSet(set))
      return CpuTeam{set, threads};
  }
  return Ineligible("this CPU has no such instruction set");
}

v1::Strategy CpuTeam::ToStrategy() const {
  v1::StrategyKind kind =
      instruction_set == kPortable ? v1::STRATEGY_KIND_SEQUENTIAL : v1::STRATEGY_KIND_SIMD;
  if (threads > 1) kind = v1::STRATEGY_KIND_PARALLEL;
  v1::Strategy strategy = MakeStrategy(kind, NameOf(kind), {{"threads", threads}});
  (*strategy.mutable_words())["isa"] = NameOfSet(instruction_set);
  return strategy;
}

void CpuTeam::Share(int64_t count, absl::FunctionRef<void(int64_t, int64_t, int64_t)> work) const {
  const auto start = [&](int64_t thread) {
    return count / threads * thread + std::min(thread, count % threads);
  };
  if (threads == 1) {
    work(0, 0, count);
    return;
  }
  tbb::parallel_for(int64_t{0}, threads,
                    [&](int64_t thread) { work(thread, start(thread), start(thread + 1)); });
}

Guesses TeamGuesses(const v1::Environment& cpu, double cycles, bool has_vectors) {
  constexpr double kWakingCycles = 10'000;
  Guesses guesses;
  for (const CpuTeam& team : CpuTeam::All(cpu)) {
    const bool plain = team.instruction_set == kPortable;
    if (!plain && !has_vectors) continue;
    const double speed =
        plain ? 1 : std::sqrt(kInstructionSets.at(team.instruction_set).vector_bytes);
    const auto threads = static_cast<double>(team.threads);
    guesses.push_back(
        {team.ToStrategy(), 100 + cycles / speed / threads + kWakingCycles * std::log2(threads)});
  }
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  return guesses;
}

}  // namespace hone::kernels
