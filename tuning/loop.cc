#include "tuning/loop.h"

namespace hone {

StatusOr<v1::Verdict> RunTune(Tuner& tuner, Measurer& measurer,
                              const std::function<void(const v1::Progress&)>& report) {
  while (const std::optional<Round> round = tuner.Ask()) {
    const Clock::time_point start = Clock::now();
    measurer.Prepare(round->strategies);
    measurer.Prepare(round->upcoming);
    HONE_ASSIGN_OR_RETURN(const auto trials, measurer.Measure(round->strategies, round->samples));
    tuner.Tell(trials, Clock::now() - start);

    v1::Progress progress;
    progress.set_stage(round->stage);
    progress.mutable_trials()->Assign(trials.begin(), trials.end());
    progress.set_tried(tuner.tried());
    progress.set_planned(tuner.planned());
    report(progress);
  }
  return tuner.Best();
}

}  // namespace hone
