#include "tuning/family/placement.h"

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"
#include "tuning/problem/parts.h"
#include "tuning/search/prediction.h"

namespace hone {
namespace {

constexpr auto kCpuPercents = std::to_array<int64_t>({5, 12, 25, 40, 60, 80});

// One that is expected to take this much longer than the best is not worth its trial.
constexpr double kFarSlower = 10;
constexpr double kCheapTrialUs = 1000;

int64_t CardsOf(const v1::Environment& machine) {
  return ParseCount(machine.versions().at("cards")).value_or(0);
}

bool Splits(const Description& description) {
  return description.joining.splits && LiesInRows(description.problem);
}

class Placement final : public Family {
 public:
  explicit Placement(std::shared_ptr<const Family> placed) : placed_(std::move(placed)) {
    code_.operation = placed_->code().operation;
    code_.checksum = placed_->code().checksum;
    code_.gpu_checksum = placed_->code().gpu_checksum;
    code_.libraries = placed_->code().libraries;
    code_.reduces = placed_->code().reduces;
  }

  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    return placed_->Describe(request);
  }

  void Fill(const v1::Problem& problem, const v1::Environment& machine,
            Space& space) const override {
    const Description description = *Describe(problem);
    std::vector<Guess> guesses = OnCpu(description, machine);
    const double cpu_us =
        RoughUs(description.cost, v1::STRATEGY_KIND_PARALLEL, machine.processors());
    const double gpu_us = RoughUs(description.cost, v1::STRATEGY_KIND_GPU, 1);
    for (int64_t card = 0; card < CardsOf(machine); ++card) {
      guesses.push_back({MakeStrategy(v1::STRATEGY_KIND_GPU, "gpu", {{"card", card}}), gpu_us});
      for (const int64_t percent : kCpuPercents) {
        const double share = static_cast<double>(percent) / 100;
        guesses.push_back({MakeStrategy(v1::STRATEGY_KIND_HYBRID, "hybrid",
                                        {{"card", card}, {"cpu_percent", percent}}),
                           kCheapTrialUs + std::max(share * cpu_us, (1 - share) * gpu_us)});
      }
    }
    std::ranges::stable_sort(guesses, {}, &Guess::cost);
    const double limit = kFarSlower * guesses.front().cost + kCheapTrialUs;
    std::vector<Guess> likely = guesses;
    std::erase_if(likely, [&](const Guess& guess) { return guess.cost > limit; });
    const auto by_rule =
        std::ranges::find(likely, KindBySize(description.cost, machine, Splits(description)),
                          [](const Guess& guess) { return guess.strategy.kind(); });
    if (by_rule != likely.end()) space.Add(*by_rule);
    space.Add(space.breadth() == Breadth::kWhole ? guesses : likely);
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& machine,
                          const v1::Strategy& strategy) const override {
    if (ParameterOf(strategy, "card") >= CardsOf(machine)) return Ineligible("it has no such card");
    if (strategy.kind() != v1::STRATEGY_KIND_HYBRID) return v1::Plan();
    if (!Splits(*Describe(problem))) return Ineligible("the problem cannot be cut into rows");
    if (CpuRows(strategy, problem.inputs(0).shape(0)) == 0)
      return Ineligible("the CPU's share is less than a row");
    return v1::Plan();
  }

  // Only its checks are used. The GPU's winner, which has passed them, gives the outputs.
  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& machine) const override {
    return placed_->MakeReference(problem, CpuOf(machine));
  }

 private:
  static v1::Environment CpuOf(v1::Environment machine) {
    machine.set_kind(v1::DEVICE_KIND_CPU);
    return machine;
  }

  // One for each kind and count of threads that the family has.
  std::vector<Guess> OnCpu(const Description& description, const v1::Environment& machine) const {
    Space own;
    placed_->Fill(description.problem, CpuOf(machine), own);
    std::set<std::pair<v1::StrategyKind, int64_t>> teams;
    for (size_t i = 0; i < own.size(); ++i)
      teams.emplace(own[i].kind(), ParameterOf(own[i], "threads"));
    std::vector<Guess> guesses;
    for (const auto& [kind, threads] : teams) {
      guesses.push_back(
          {MakeStrategy(kind, NameOf(kind)), RoughUs(description.cost, kind, threads)});
      if (threads > 1) (*guesses.back().strategy.mutable_parameters())["threads"] = threads;
    }
    return guesses;
  }

  const std::shared_ptr<const Family> placed_;
  FamilyCode code_;
};

}  // namespace

v1::Environment MachineOf(const v1::Environment& cpu, std::span<const v1::Environment> cards) {
  v1::Environment machine = cpu;
  machine.set_kind(v1::DEVICE_KIND_MACHINE);
  for (const v1::Environment& card : cards) {
    *machine.mutable_model() += " + " + card.model();
    machine.mutable_versions()->insert(card.versions().begin(), card.versions().end());
  }
  (*machine.mutable_versions())["cards"] = std::to_string(cards.size());
  return machine;
}

std::shared_ptr<const Family> NewPlacementFamily(std::shared_ptr<const Family> placed) {
  return std::make_shared<const Placement>(std::move(placed));
}

int64_t CpuRows(const v1::Strategy& placement, int64_t rows) {
  const int64_t percent = std::clamp<int64_t>(ParameterOf(placement, "cpu_percent"), 0, 99);
  return rows / 100 * percent + rows % 100 * percent / 100;
}

bool Fulfils(const v1::Strategy& strategy, const v1::Strategy& placement) {
  const auto threads = [](const v1::Strategy& of) {
    return std::max<int64_t>(ParameterOf(of, "threads"), 1);
  };
  return placement.kind() == v1::STRATEGY_KIND_HYBRID ||
         (strategy.kind() == placement.kind() && threads(strategy) == threads(placement));
}

}  // namespace hone
