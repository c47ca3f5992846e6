#include "tuning/measure/loop.h"

namespace hone {

StatusOr<v1::Verdict> RunTune(Tuner& tuner, Measurer& measurer,
                              const std::function<Status(const v1::Progress&)>& report) {
  Clock::time_point last = Clock::now();
  const Search::Ready ready = std::bind_front(&Measurer::IsReady, &measurer);
  while (const std::optional<Round> round = tuner.Ask(ready)) {
    measurer.Prepare(round->strategies);
    measurer.Prepare(tuner.Upcoming());
    const StatusOr<std::vector<v1::Trial>> trials = measurer.Measure(*round);
    const Clock::time_point now = Clock::now();
    const Seconds took = now - std::exchange(last, now);
    if (trials.status() == OutOfTime()) {
      tuner.TellOutOfTime(took);
      continue;
    }
    HONE_RETURN_IF_ERROR(trials.status());
    tuner.Tell(*trials, took);
    tuner.SetLimit(measurer.LimitUs());
    HONE_RETURN_IF_ERROR(report(tuner.Progress()));
  }
  return tuner.Best();
}

}  // namespace hone
