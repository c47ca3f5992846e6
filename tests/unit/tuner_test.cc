#include "tuning/tuner.h"

#include <random>

#include "tests/support/check.h"
#include "tuning/loop.h"
#include "tuning/trial.h"

namespace hone::test {
namespace {

// Strategy i takes times_us[i], give or take `noise`; a time of zero is a crash.
class Model final : public Measurer {
 public:
  explicit Model(std::vector<double> times_us, double noise = 0, unsigned seed = 1)
      : times_us_(std::move(times_us)), noise_(-noise, noise), random_(seed) {}

  std::vector<v1::Strategy> Space() const {
    std::vector<v1::Strategy> space(times_us_.size());
    for (int i = 0; i < std::ssize(space); ++i)
      space[i] = MakeStrategy(v1::STRATEGY_KIND_CUSTOM, "s", {{"i", i}});
    return space;
  }

  void Prepare(std::span<const v1::Strategy>) override {}

  StatusOr<std::vector<v1::Trial>> Measure(std::span<const v1::Strategy> strategies,
                                           int samples) override {
    std::vector<v1::Trial> trials;
    for (const v1::Strategy& strategy : strategies) {
      v1::Trial& trial = trials.emplace_back();
      *trial.mutable_strategy() = strategy;
      const double time_us = times_us_[ParameterOf(strategy, "i")];
      if (time_us == 0) *trial.mutable_failure() = FailureOf(absl::InternalError("it fell over"));
      for (int i = 0; i < samples && time_us > 0; ++i)
        trial.add_samples_us(time_us * (1 + noise_(random_)));
    }
    return trials;
  }

  StatusOr<v1::Verdict> Tune(v1::Level level = v1::LEVEL_FULL) {
    Tuner tuner(Space(), level);
    return RunTune(tuner, *this, [](const v1::Progress&) {});
  }

 private:
  std::vector<double> times_us_;
  std::uniform_real_distribution<double> noise_;
  std::mt19937 random_;
};

int64_t Winner(const StatusOr<v1::Verdict>& verdict) {
  return ParameterOf(Value(verdict).ranking(0).strategy(), "i");
}

TEST_CASE("The fastest strategy wins and the default's time is kept") {
  const v1::Verdict verdict = Value(Model({100, 90, 0, 70, 300}).Tune());
  CHECK(Winner(verdict) == 3);
  CHECK(verdict.default_time_us() == 100);
  CHECK(verdict.ranking_size() == 4);
  CHECK(verdict.trials() == 5);
}

TEST_CASE("Noise seldom unseats a default that is as good as twenty rivals") {
  int unseated = 0;
  for (unsigned seed = 0; seed < 100; ++seed)
    unseated += Winner(Model(std::vector(21, 100.0), 0.1, seed).Tune()) != 0 ? 1 : 0;
  CHECK(unseated <= 10);
}

TEST_CASE("A higher level tries more candidates") {
  Model model(std::vector(200, 100.0));
  int before = 0;
  for (const v1::Level level :
       {v1::LEVEL_MINIMAL, v1::LEVEL_BALANCED, v1::LEVEL_EXTENSIVE, v1::LEVEL_FULL}) {
    const int tried = Value(model.Tune(level)).trials();
    CHECK(tried > before);
    before = tried;
  }
  CHECK(before == 200);
}

TEST_CASE("A search goes beyond its level's effort until one candidate passes") {
  CHECK(Winner(Model({0, 0, 0, 0, 0, 0, 50, 10}).Tune(v1::LEVEL_MINIMAL)) == 6);
  CHECK_ERROR(Model({0, 0}).Tune(), kFailedPrecondition, "s i=1: crash: it fell over");
}

TEST_CASE("A tuner that is told earlier trials screens only the rest") {
  Model model({100, 90, 80});
  const std::vector<v1::Strategy> space = model.Space();
  Tuner tuner(space, v1::LEVEL_FULL);
  tuner.Tell(Value(model.Measure(std::span(space).first(2), 3)), {});
  const Round round = tuner.Ask().value_or(Round());
  REQUIRE(round.strategies.size() == 1);
  CHECK(ParameterOf(round.strategies[0], "i") == 2);
}

}  // namespace
}  // namespace hone::test
