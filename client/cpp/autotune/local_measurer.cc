#include "client/cpp/autotune/local_measurer.h"

#include <algorithm>
#include <ranges>

#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::internal {
namespace {

constexpr double kShortestUs = 1e-3;  // A clock can miss a function that does nothing.

Status AskToRun(v1::Trial& trial, const Connection::Clear& clear) {
  if (!clear) return OkStatus();
  HONE_ASSIGN_OR_RETURN(const v1::Clearance clearance, clear(trial.strategy()));
  if (!clearance.has_refusal()) return OkStatus();
  *trial.mutable_failure() = clearance.refusal();
  trial.clear_samples_us();
  return OkStatus();
}

}  // namespace

void LocalMeasurer::Prepare(std::span<const v1::Strategy> strategies) {
  to_prepare_.insert(to_prepare_.end(), strategies.begin(), strategies.end());
}

StatusOr<std::vector<v1::Trial>> LocalMeasurer::Measure(const Round& round,
                                                        const Connection::Clear& clear) {
  const std::vector<v1::Strategy> to_prepare = std::exchange(to_prepare_, {});
  HONE_RETURN_IF_ERROR(
      candidates_.Prepare(to_prepare, std::min(to_prepare.size(), round.strategies.size())));
  HONE_RETURN_IF_ERROR(gauges_.Wait());  // The arguments may still be on their way.
  const auto needs_timer = [&] { return rules_.timer && verifier_.refusal(); };
  if (needs_timer()) return AskTimer(round, clear);
  StatusOr<std::vector<v1::Trial>> trials = CheckAndTime(round, clear);
  return needs_timer() ? AskTimer(round, clear) : trials;
}

StatusOr<std::vector<v1::Trial>> LocalMeasurer::AskTimer(const Round& round,
                                                         const Connection::Clear& clear) {
  std::vector<v1::Trial> trials;
  for (const v1::Strategy& strategy : round.strategies) {
    const std::string text = StrategyText(strategy);
    v1::Trial& trial = trials.emplace_back();
    *trial.mutable_strategy() = strategy;
    if (!timed_.contains(text)) HONE_RETURN_IF_ERROR(AskToRun(trial, clear));
    if (trial.has_failure()) continue;
    if (!timed_.contains(text)) timed_.emplace(text, rules_.timer(strategy));
    const StatusOr<double>& time_us = timed_.at(text);
    if (time_us.ok())
      trial.mutable_samples_us()->Resize(round.samples, std::max(*time_us, kShortestUs));
    HONE_RETURN_IF_ERROR(Blame(trial, time_us.status()));
    latest_[text] = trial;
  }
  return trials;
}

StatusOr<std::vector<v1::Trial>> LocalMeasurer::CheckAndTime(const Round& round,
                                                             const Connection::Clear& clear) {
  HONE_RETURN_IF_ERROR(verifier_.MeetReference());

  std::vector<v1::Trial> trials(round.strategies.size());
  std::vector<v1::Trial*> all;
  for (size_t i = 0; i < trials.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(trials[i], Verify(round.strategies[i], clear));
    trials[i].clear_samples_us();
    all.push_back(&trials[i]);
  }
  const Status timed = Time(all, round, clear);
  if (absl::IsInternal(timed)) return timed;
  // A candidate need not write the same each time.
  HONE_RETURN_IF_ERROR(verifier_.timed().UndoAll());
  HONE_RETURN_IF_ERROR(timed);

  for (v1::Trial& trial : trials) {
    trial.set_disturbed(rules_.timing_mode != v1::TIMING_MODE_WARM && !gauges_.can_flush());
    latest_[StrategyText(trial.strategy())] = trial;
  }
  return trials;
}

std::vector<v1::Trial> LocalMeasurer::Trials() const {
  const auto trials = std::views::values(latest_);
  return {trials.begin(), trials.end()};
}

StatusOr<v1::Trial> LocalMeasurer::Verify(const v1::Strategy& strategy,
                                          const Connection::Clear& clear) {
  const std::string text = StrategyText(strategy);
  if (latest_.contains(text)) return latest_.at(text);
  v1::Trial trial;
  *trial.mutable_strategy() = strategy;
  if (!verifier_.Knows(strategy)) HONE_RETURN_IF_ERROR(AskToRun(trial, clear));
  if (!trial.has_failure()) {
    HONE_ASSIGN_OR_RETURN(trial, verifier_.Verify(strategy));
  }
  return latest_[text] = trial;
}

Status LocalMeasurer::Time(std::vector<v1::Trial*> trials, const Round& round,
                           const Connection::Clear& clear) {
  HONE_RETURN_IF_ERROR(Agree(trials));
  std::erase_if(trials, [](const v1::Trial* trial) { return trial->has_failure(); });
  return TakePasses(std::move(trials), round, [&](const std::vector<v1::Trial*>& rivals) {
    for (v1::Trial* trial : rivals) {
      HONE_RETURN_IF_ERROR(AskToRun(*trial, clear));
      if (!trial->has_failure()) HONE_RETURN_IF_ERROR(Sample(*trial));
      HONE_RETURN_IF_ERROR(Agree({trial}));  // Or a sample would hold the wait for a rank's last.
    }
    return OkStatus();
  });
}

Status LocalMeasurer::Sample(v1::Trial& trial) {
  const bool warm = rules_.timing_mode == v1::TIMING_MODE_WARM;
  Check& timed = verifier_.timed();
  Status outcome;
  if (warm) {
    outcome = timed.candidates().Run(trial.strategy());
    HONE_RETURN_IF_ERROR(timed.Undo(trial.strategy()));
  }
  const auto run = [&] {
    if (outcome.ok()) outcome = timed.candidates().Run(trial.strategy());
  };
  StatusOr<double> time_us;
  candidates_.Sample([&] { time_us = gauges_.TimeUs(run, !warm); });
  if (!time_us.ok()) return Unusable(trial.strategy(), time_us.status());
  trial.add_samples_us(std::max(*time_us, kShortestUs));
  HONE_RETURN_IF_ERROR(timed.Undo(trial.strategy()));
  return verifier_.RefuseIfImpossible(Blame(trial, outcome));
}

// Each trial's latest sample becomes the slowest rank's, and it fails if it has on any.
Status LocalMeasurer::Agree(const std::vector<v1::Trial*>& trials) const {
  if (!rules_.agree) return OkStatus();
  std::vector<double> latest;
  for (const v1::Trial* trial : trials) {
    latest.push_back(trial->samples_us().empty() ? 0 : *trial->samples_us().rbegin());
    if (trial->has_failure()) latest.back() = INFINITY;
  }
  HONE_RETURN_IF_ERROR(rules_.agree(latest));
  for (size_t i = 0; i < trials.size(); ++i) {
    if (trials[i]->has_failure()) continue;
    if (!trials[i]->samples_us().empty()) *trials[i]->mutable_samples_us()->rbegin() = latest[i];
    if (std::isinf(latest[i]))
      HONE_RETURN_IF_ERROR(Blame(*trials[i], Raised("it failed on another rank")));
  }
  return OkStatus();
}

}  // namespace hone::internal
