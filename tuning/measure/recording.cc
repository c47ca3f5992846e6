#include "tuning/measure/recording.h"

#include <algorithm>

#include "tuning/measure/loop.h"
#include "tuning/measure/trial.h"

namespace hone {
namespace {

class RecordedMeasurer final : public Measurer {
 public:
  explicit RecordedMeasurer(const Recording& recording) : recording_(recording) {}

  void Prepare(std::span<const v1::Strategy>) override {}

  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override {
    std::vector<v1::Trial> trials(round.strategies.size());
    for (size_t i = 0; i < trials.size(); ++i) {
      *trials[i].mutable_strategy() = round.strategies[i];
      const double time_us =
          recording_.times_us.at(recording_.space.Find(round.strategies[i]).value_or(SIZE_MAX));
      if (std::isinf(time_us)) {
        *trials[i].mutable_failure() =
            FailureOf(absl::InternalError("it failed when it was recorded"));
      } else {
        trials[i].mutable_samples_us()->Resize(round.samples, time_us);
      }
    }
    return trials;
  }

 private:
  const Recording& recording_;
};

}  // namespace

std::optional<size_t> Replay(const Recording& recording, v1::Search search, size_t evaluations,
                             uint64_t seed, double margin) {
  const double goal_us = std::ranges::min(recording.times_us) * (1 + margin);
  Space space = recording.space;
  space.MakeDefault(std::mt19937_64(~seed)() % space.size());
  Tuner tuner(std::move(space), {.level = v1::LEVEL_FULL,
                                 .search = search,
                                 .budget = {.time = {}, .evaluations = evaluations},
                                 .seed = seed});
  RecordedMeasurer measurer(recording);

  size_t tried = 0;
  bool found = false;
  RunTune(tuner, measurer, [&](const v1::Progress& progress) {
    for (const v1::Trial& trial : progress.trials()) {
      if (progress.stage() != v1::STAGE_SCREEN || ++tried > evaluations)
        return absl::CancelledError();
      found = !trial.has_failure() && MedianUs(trial) <= goal_us;
      if (found) return absl::CancelledError();
    }
    return OkStatus();
  }).IgnoreError();
  return found ? std::optional(tried) : std::nullopt;
}

}  // namespace hone
