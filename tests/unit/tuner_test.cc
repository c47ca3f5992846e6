#include "tuning/search/tuner.h"

#include <array>
#include <numeric>
#include <random>
#include <ranges>

#include "tests/support/check.h"
#include "tuning/measure/loop.h"
#include "tuning/measure/trial.h"

namespace hone::test {
namespace {

v1::Strategy Numbered(int64_t i) { return MakeStrategy(v1::STRATEGY_KIND_CUSTOM, "s", {{"i", i}}); }

// A device on which a strategy takes `time_us(strategy)`, give or take `noise`. Zero is a crash.
struct Model final : Measurer {
  explicit Model(const std::vector<double>& times_us, double noise = 0, unsigned seed = 1)
      : count(std::ssize(times_us)),
        time_us([=](const v1::Strategy& strategy) { return times_us[ParameterOf(strategy, "i")]; }),
        noise(noise),
        random(seed) {}

  void Prepare(std::span<const v1::Strategy>) override {}
  double LimitUs() const override { return limit_us; }

  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override {
    if (round.set_up_time < reference_time) return OutOfTime();
    if (round.checked) reference_time = {};
    REQUIRE((round.checked || ParameterOf(round.strategies.back(), "i") == 0));
    std::vector<v1::Trial> trials;
    for (const v1::Strategy& strategy : round.strategies) {
      v1::Trial& trial = trials.emplace_back();
      *trial.mutable_strategy() = strategy;
      if (round.stage == v1::STAGE_SCREEN) screened.push_back(ParameterOf(strategy, "i"));
      for (int i = 0; i < round.samples; ++i)
        trial.add_samples_us(time_us(strategy) * (1 + noise * std::normal_distribution()(random)));
      if (trial.samples_us(0) > 0) continue;
      trial.clear_samples_us();
      *trial.mutable_failure() = FailureOf(absl::InternalError("it fell over"));
    }
    return trials;
  }

  Space MakeSpace() const {
    Space space(
        [this](const v1::Strategy& strategy) { return drawbacks(ParameterOf(strategy, "i")); });
    for (int i = 0; i < count; ++i) space.Add(Guess{Numbered(i)});
    return space;
  }

  StatusOr<v1::Verdict> Run(Tuner& tuner) {
    return RunTune(tuner, *this, [](const v1::Progress&) { return OkStatus(); });
  }

  StatusOr<v1::Verdict> Tune(const TuneOptions& options = {.level = v1::LEVEL_FULL}) {
    Tuner tuner(MakeSpace(), options);
    return Run(tuner);
  }

  int64_t count;
  std::function<double(const v1::Strategy&)> time_us;
  double noise;
  std::mt19937 random;
  double limit_us = 0;
  Seconds reference_time{};
  std::function<Drawbacks(int64_t)> drawbacks = [](int64_t) { return Drawbacks(); };
  std::vector<int64_t> screened;
};

int64_t Winner(const StatusOr<v1::Verdict>& verdict) {
  return ParameterOf(Value(verdict).ranking(0).strategy(), "i");
}

TEST_CASE("A guided search waits for a compile only if it expects a gain") {
  Space space([](const v1::Strategy&) { return Drawbacks(); });
  for (int i = 0; i < 100; ++i) space.Add(Guess{Numbered(i), 100.0 + i});
  Search search(std::move(space), v1::SEARCH_GUIDED, {}, 1);
  for (const v1::Strategy& strategy : search.Propose(search.opening())) {
    v1::Trial trial;
    *trial.mutable_strategy() = strategy;
    trial.add_samples_us(static_cast<double>(100 + ParameterOf(strategy, "i")));
    search.Observe(trial);
  }
  const auto ready = [](const v1::Strategy& strategy) { return ParameterOf(strategy, "i") >= 96; };
  CHECK(std::ranges::count_if(search.Propose(2, ready), ready) == 2);
  CHECK(search.Propose(5, ready, false).size() == 2);
  CHECK(search.Propose(5, ready, true).size() == 5);
}

TEST_CASE("The fastest strategy wins and the default's time is kept") {
  const v1::Verdict verdict = Value(Model({100, 90, 0, 70, 300}).Tune());
  CHECK(Winner(verdict) == 3);
  CHECK(verdict.default_time_us() == 100);
  CHECK(verdict.ranking_size() == 4);
  CHECK(verdict.trials() == 5);
  CHECK(verdict.why_won() == Containing{"beat the default head to head"});
}

TEST_CASE("Each objective has its own winner") {
  const std::array<double, 3> times_us = {100, 120, 200};
  const std::array<double, 3> joules = {1, 0.6, 0.5};
  for (const v1::Objective objective : {v1::OBJECTIVE_ENERGY, v1::OBJECTIVE_ENERGY_DELAY}) {
    Model model({times_us.begin(), times_us.end()});
    Tuner tuner(model.MakeSpace(), {.level = v1::LEVEL_FULL});
    while (const std::optional<Round> round = tuner.Ask()) {
      std::vector<v1::Trial> trials = Value(model.Measure(*round));
      for (v1::Trial& trial : trials) {
        trial.set_objective(objective);
        trial.mutable_samples_joules()->Resize(round->samples,
                                               joules.at(ParameterOf(trial.strategy(), "i")));
      }
      tuner.Tell(trials, {});
    }
    const int64_t winner = objective == v1::OBJECTIVE_ENERGY ? 2 : 1;
    CHECK(Winner(tuner.Best()) == winner);
    CHECK(Value(tuner.Best()).ranking(0).joules() == joules.at(winner));
    CHECK(Value(tuner.Best()).ranking(0).time_us() == times_us.at(winner));
  }
}

TEST_CASE("Racing finds a lead that is far smaller than the noise") {
  int found = 0;
  for (unsigned seed = 0; seed < 50; ++seed)
    found += Winner(Model({110, 101, 101, 100, 101}, 0.02, seed).Tune()) == 3 ? 1 : 0;
  CHECK(found >= 48);
}

TEST_CASE("What it costs to go first in a pass does not hide a lead") {
  v1::Trial ours;
  v1::Trial theirs;
  for (int pass = 0; pass < 8; ++pass) {
    ours.add_samples_us(9.5 + 0.01 * pass + (pass % 2 == 0 ? 2 : 0));
    theirs.add_samples_us(10 + (pass % 2 == 1 ? 2 : 0));
  }
  const Gap gap = GapOf(theirs, ours);
  CHECK(gap.value > gap.error);
}

TEST_CASE("Noise seldom unseats a default that is as good as twenty rivals") {
  int unseated = 0;
  for (unsigned seed = 0; seed < 100; ++seed)
    unseated += Winner(Model(std::vector(21, 100.0), 0.1, seed).Tune({})) != 0 ? 1 : 0;
  CHECK(unseated <= 5);
}

TEST_CASE("A stored winner outlasts two hundred retunes against its equal") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const v1::Verdict verdict =
        Value(Model({120, 100, 100}, 0.03, seed).Tune({.stored_winner = Numbered(2)}));
    REQUIRE(Winner(verdict) == 2);
  }
  CHECK(Winner(Model({120, 95, 100}, 0.03).Tune({.stored_winner = Numbered(2)})) == 1);
}

TEST_CASE("A slow strategy with lucky samples does not unseat the default") {
  const int lucky = GENERATE(1, 3, 5);
  Model model({100, 120});
  model.time_us = [left = lucky](const v1::Strategy& strategy) mutable {
    if (ParameterOf(strategy, "i") == 0) return 100.0;
    return left-- > 0 ? 10.0 : 120.0;
  };
  CHECK(Winner(model.Tune()) == 0);
}

TEST_CASE("A fast strategy whose screening was mostly disturbed still wins") {
  Model model({2000, 100, 1000});
  model.time_us = [plain = model.time_us, disturbed = 2](const v1::Strategy& strategy) mutable {
    return plain(strategy) + (ParameterOf(strategy, "i") == 1 && disturbed-- > 0 ? 3000 : 0);
  };
  CHECK(Winner(model.Tune()) == 1);
}

TEST_CASE("A tie goes to the deterministic strategy and then to the smaller workspace") {
  Model model({200, 100, 100.1, 100.2, 103});
  model.drawbacks = [](int64_t i) {
    return Drawbacks{.nondeterministic = i == 1, .workspace_bytes = i == 2 ? 4096 : 0};
  };
  const v1::Verdict verdict = Value(model.Tune());
  CHECK(Winner(verdict) == 3);
  CHECK(verdict.ranking(1).tied());
  CHECK(verdict.ranking(2).tied());
  CHECK_FALSE(verdict.ranking(3).tied());
  CHECK(verdict.why_won() == Containing{"tied with 2 others"});
}

TEST_CASE("What tied with a challenger that then loses is not tied with the winner") {
  Model before({100, 90, 90});
  Model after({100, 120, 120});
  Tuner tuner(before.MakeSpace(), {.level = v1::LEVEL_FULL});
  while (const std::optional<Round> round = tuner.Ask())
    tuner.Tell(Value((round->stage == v1::STAGE_CONFIRM ? after : before).Measure(*round)), {});
  const v1::Verdict verdict = Value(tuner.Best());
  CHECK(Winner(verdict) == 0);
  CHECK(std::ranges::none_of(verdict.ranking(), &v1::Ranked::tied));
  CHECK(verdict.why_won() == "it is the fastest");
}

TEST_CASE("A verdict's times are of one race however the device drifts between rounds") {
  const double drift = GENERATE(0.8, 1.25);
  const std::vector<double> times_us = {200, 100, 100.1, 104, 108, 130, 400};
  Model model(times_us);
  double pace = 1;
  model.time_us = [&](const v1::Strategy& strategy) {
    return pace * times_us[ParameterOf(strategy, "i")];
  };
  Tuner tuner(model.MakeSpace(), {.level = v1::LEVEL_FULL});
  while (const std::optional<Round> round = tuner.Ask()) {
    if (round->stage != v1::STAGE_SCREEN) pace *= drift;
    tuner.Tell(Value(model.Measure(*round)), {});
  }
  const v1::Verdict verdict = Value(tuner.Best());
  std::vector<int64_t> order;
  for (const v1::Ranked& ranked : verdict.ranking()) {
    order.push_back(ParameterOf(ranked.strategy(), "i"));
    CHECK(std::abs(ranked.time_us() - pace * times_us[order.back()]) < 1e-9);
    CHECK(ranked.tied() == (order.back() == 2));
  }
  CHECK(order == std::vector<int64_t>{1, 2, 3, 4, 5, 0, 6});
}

TEST_CASE("No strategy that lost a race is shown as faster than the winner") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Model model({103, 100, 101, 102, 104, 105, 106}, 0.02, seed);
    double pace = 1;
    model.time_us = [&, steady = model.time_us](const v1::Strategy& strategy) {
      return pace * steady(strategy);
    };
    Tuner tuner(model.MakeSpace(), {});
    while (const std::optional<Round> round = tuner.Ask()) {
      pace *= 1.07;
      tuner.Tell(Value(model.Measure(*round)), {});
    }
    const v1::Verdict verdict = Value(tuner.Best());
    const auto others = verdict.ranking() | std::views::drop(1);
    REQUIRE(std::ranges::is_sorted(others, {}, &v1::Ranked::time_us));
    for (const v1::Ranked& ranked : others)
      REQUIRE((ranked.tied() || ranked.time_us() > verdict.ranking(0).time_us()));
  }
}

TEST_CASE("A budget cuts the reference short only if there is an answer without it") {
  Model model({100, 50, 25});
  model.reference_time = Seconds(5);
  TuneOptions options{.budget = {.time = Seconds(1), .evaluations = {}}};
  CHECK(Winner(model.Tune(options)) == 2);

  model.reference_time = Seconds(5);
  options.trusts_default = true;
  Tuner tuner(model.MakeSpace(), options);
  const v1::Verdict verdict = Value(RunTune(tuner, model, [](const v1::Progress& progress) {
    CHECK(progress.trials().empty());
    return OkStatus();
  }));
  CHECK(verdict.ranking_size() == 1);
  CHECK(verdict.default_time_us() == 100);
  CHECK(verdict.incomplete());
  CHECK(verdict.why_stopped() == Containing{"before the reference"});

  model.screened.clear();
  Tuner resumed(model.MakeSpace(), options);
  resumed.Tell(Value(model.Measure({.strategies = {Numbered(0), Numbered(1)}, .samples = 3})), {});
  model.reference_time = Seconds(5);
  CHECK(Winner(model.Run(resumed)) == 1);
  CHECK(Value(resumed.Best()).incomplete());
  CHECK(model.screened.empty());
}

TEST_CASE("A default that stays for want of time says so") {
  Model model({100, 80});
  Tuner tuner(model.MakeSpace(), {.budget = {.time = Seconds(1), .evaluations = {}}});
  while (const std::optional<Round> round = tuner.Ask()) {
    std::vector<v1::Trial> trials = Value(model.Measure(*round));
    trials.front().set_samples_us(0, 75);  // So the two overlap.
    tuner.Tell(trials, Seconds(0.6));
  }
  CHECK(Winner(tuner.Best()) == 0);
  CHECK(Value(tuner.Best()).why_won() == Containing{"no time to confirm"});
}

TEST_CASE("If the default fails unchecked its rivals still wait for the reference") {
  Model model({0, 50});
  model.reference_time = Seconds(5);
  CHECK(Winner(model.Tune(
            {.budget = {.time = Seconds(1), .evaluations = {}}, .trusts_default = true})) == 1);
}

TEST_CASE("A higher level tries more candidates") {
  Model model(std::vector(300, 100.0));
  int before = 0;
  for (const v1::Level level :
       {v1::LEVEL_MINIMAL, v1::LEVEL_BALANCED, v1::LEVEL_EXTENSIVE, v1::LEVEL_FULL}) {
    const int tried = Value(model.Tune({.level = level})).trials();
    CHECK(tried > before);
    before = tried;
  }
  CHECK(before == 300);
}

TEST_CASE("A search stops near the hardware's limit unless the limit is plainly wrong") {
  Model model(std::vector(300, 100.0));
  model.limit_us = 99;
  const v1::Verdict near = Value(model.Tune({}));
  CHECK(near.why_stopped() == Containing{"limit"});
  CHECK_FALSE(near.incomplete());
  model.limit_us = 150;
  CHECK(Value(model.Tune({})).trials() > near.trials());
}

TEST_CASE("A search goes beyond its level's effort until one candidate passes") {
  CHECK(Winner(Model({0, 0, 0, 0, 0, 0, 0, 0, 0, 10}).Tune({.level = v1::LEVEL_MINIMAL})) == 9);
  CHECK_ERROR(Model({0, 0}).Tune(), kFailedPrecondition, "s i=0: crash: it fell over");
  CHECK_ERROR(Model(std::vector<double>()).Tune({}), kFailedPrecondition, "none of the 0");
}

TEST_CASE("Hints are tried right after the default") {
  Model model(std::vector(300, 100.0));
  REQUIRE_OK(model.Tune(
      {.level = v1::LEVEL_MINIMAL, .hints = {Numbered(999), Numbered(17), Numbered(230)}}));
  model.screened.resize(3);
  CHECK(model.screened == std::vector<int64_t>{0, 17, 230});
}

TEST_CASE("A tuner that is told earlier trials screens only the rest") {
  Model model({100, 90, 80});
  Tuner tuner(model.MakeSpace(), {});
  tuner.Tell(Value(model.Measure({.strategies = {Numbered(0), Numbered(1)}, .samples = 3})), {});
  CHECK(Winner(model.Run(tuner)) == 2);
  CHECK(model.screened == std::vector<int64_t>{2});
}

TEST_CASE("A space too large to list is sampled and the search climbs out of the sample") {
  Grid grid{MakeStrategy(v1::STRATEGY_KIND_CUSTOM, "s"), {}};
  for (const char* name : {"a", "b", "c", "d", "e", "f", "g", "h"})
    grid.values[name] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  Model model(std::vector<double>{});
  model.time_us = [](const v1::Strategy& strategy) {
    double time_us = 100;
    for (const auto& [name, value] : strategy.parameters())
      time_us += 10 * std::abs(static_cast<double>(value) - 6);
    return time_us;
  };
  Space space;
  space.Add(grid);
  REQUIRE(space.size() == Space::kSampled);
  double sampled_best_us = INFINITY;
  for (size_t i = 0; i < space.size(); ++i)
    sampled_best_us = std::min(sampled_best_us, model.time_us(space[i]));
  Tuner tuner(space, {});
  CHECK(Value(model.Run(tuner)).ranking(0).time_us() < sampled_best_us);
}

}  // namespace
}  // namespace hone::test
