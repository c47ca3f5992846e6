#include "client/cpp/local_measurer.h"

#include <algorithm>
#include <ranges>

#include "tuning/offer.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone {
namespace {

constexpr double kShortestUs = 1e-3;  // A clock can miss a function that does nothing.

// Records the failure if it is the candidate's.
Status Blame(v1::Trial& trial, const Status& status) {
  if (!BlamesCandidate(status)) return status;
  *trial.mutable_failure() = FailureOf(Status(status.code(), Printable(MessageOf(status))));
  trial.clear_samples_us();
  return OkStatus();
}

Status AskToRun(v1::Trial& trial, const Connection::Clear& clear) {
  if (!clear) return OkStatus();
  HONE_ASSIGN_OR_RETURN(const v1::Clearance clearance, clear(trial.strategy()));
  if (!clearance.has_refusal()) return OkStatus();
  *trial.mutable_failure() = clearance.refusal();
  trial.clear_samples_us();
  return OkStatus();
}

Status Unusable(const v1::Strategy& strategy, const Status& fault) {
  return Error(Code::kInternal, "{} has faulted, and this process can no longer use the GPU ({})",
               StrategyText(strategy), MessageOf(fault));
}

}  // namespace

LocalMeasurer::LocalMeasurer(Entrants& entrants, const Rules& rules, std::unique_ptr<Gauges> gauges,
                             v1::Strategy reference)
    : entrants_(entrants),
      rules_(rules),
      gauges_(std::move(gauges)),
      reference_(std::move(reference)) {}

void LocalMeasurer::Prepare(std::span<const v1::Strategy> strategies) {
  to_prepare_.insert(to_prepare_.end(), strategies.begin(), strategies.end());
}

StatusOr<std::vector<v1::Trial>> LocalMeasurer::Measure(const Round& round,
                                                        const Connection::Clear& clear) {
  const std::vector<v1::Strategy> to_prepare = std::exchange(to_prepare_, {});
  HONE_RETURN_IF_ERROR(
      entrants_.Prepare(to_prepare, std::min(to_prepare.size(), round.strategies.size())));
  HONE_RETURN_IF_ERROR(gauges_->Wait());  // The arguments may still be on their way.
  if (rules_.tolerance) HONE_RETURN_IF_ERROR(MeetReference(clear));

  std::vector<v1::Trial> trials(round.strategies.size());
  std::vector<v1::Trial*> all;
  for (size_t i = 0; i < trials.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(const Verified* verified, Verify(round.strategies[i], clear));
    all.push_back(&(trials[i] = verified->trial));
    trials[i].clear_samples_us();
  }
  const Status timed = Time(all, round, clear);
  if (absl::IsInternal(timed)) return timed;
  // A candidate need not write the same each time.
  HONE_ASSIGN_OR_RETURN(const std::vector<size_t> changed, Changed());
  HONE_RETURN_IF_ERROR(Restore(changed));
  HONE_RETURN_IF_ERROR(timed);

  for (v1::Trial& trial : trials) {
    trial.set_disturbed(rules_.timing_mode != v1::TIMING_MODE_WARM && !gauges_->can_flush());
    verified_.at(StrategyText(trial.strategy())).trial = trial;
  }
  return trials;
}

std::vector<v1::Trial> LocalMeasurer::Trials() const {
  std::vector<v1::Trial> trials;
  for (const Verified& verified : std::views::values(verified_)) trials.push_back(verified.trial);
  return trials;
}

Status LocalMeasurer::MeetReference(const Connection::Clear& clear) {
  HONE_ASSIGN_OR_RETURN(const Verified* verified, Verify(reference_, clear));
  if (reference_.name() != kReferenceName || !verified->trial.has_failure()) return OkStatus();
  return Error(Code::kFailedPrecondition, "the reference failed: {}",
               verified->trial.failure().cause());
}

StatusOr<const LocalMeasurer::Verified*> LocalMeasurer::Verify(const v1::Strategy& strategy,
                                                               const Connection::Clear& clear) {
  const std::string text = StrategyText(strategy);
  if (!verified_.contains(text)) {
    Verified verified;
    *verified.trial.mutable_strategy() = strategy;
    HONE_RETURN_IF_ERROR(AskToRun(verified.trial, clear));
    if (!verified.trial.has_failure()) HONE_RETURN_IF_ERROR(RunOnce(strategy, verified));
    verified_[text] = std::move(verified);
  }
  return &verified_.at(text);
}

Status LocalMeasurer::RunOnce(const v1::Strategy& strategy, Verified& verified) {
  const StatusOr<std::vector<Argument>> writable = entrants_.Writable(strategy);
  if (!writable.ok()) return Blame(verified.trial, writable.status());
  HONE_RETURN_IF_ERROR(Save(*writable));

  Status outcome = entrants_.Run(strategy);
  StatusOr<Results> results = Results();
  if (outcome.ok() && rules_.tolerance) results = entrants_.LastResults();
  if (const Status waited = gauges_->Wait(); !waited.ok()) return Unusable(strategy, waited);
  HONE_ASSIGN_OR_RETURN(verified.writes, Changed());

  outcome.Update(results.status());
  Status adopted;
  if (outcome.ok() && rules_.tolerance && expected_form_) {
    outcome = Judge(*results, verified.writes);
  } else if (outcome.ok() && rules_.tolerance) {
    adopted = Adopt(*results, verified.writes);
  }
  HONE_RETURN_IF_ERROR(Restore(verified.writes));
  HONE_RETURN_IF_ERROR(adopted);
  return Blame(verified.trial, outcome);
}

Status LocalMeasurer::Save(const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    const Buffer& buffer = argument.buffer;
    if (buffer.bytes == 0 || std::ranges::any_of(saved_, [&](const Saved& saved) {
          return saved.argument.buffer.data == buffer.data &&
                 saved.argument.buffer.bytes == buffer.bytes;
        }))
      continue;
    HONE_ASSIGN_OR_RETURN(Snapshot original, Snapshot::Take(*gauges_, buffer));
    saved_.push_back({argument, std::move(original), std::nullopt});
  }
  return OkStatus();
}

Status LocalMeasurer::Adopt(const Results& results, const std::vector<size_t>& writes) {
  for (const size_t i : writes) {
    if (saved_[i].argument.scratch) continue;
    HONE_ASSIGN_OR_RETURN(saved_[i].expected, Snapshot::Take(*gauges_, saved_[i].argument.buffer));
  }
  expected_results_.clear();
  for (const Buffer& buffer : results.buffers) {
    HONE_ASSIGN_OR_RETURN(Snapshot expected, Snapshot::Take(*gauges_, buffer));
    expected_results_.push_back(std::move(expected));
  }
  expected_form_ = results.form;
  return OkStatus();
}

Status LocalMeasurer::Judge(const Results& results, const std::vector<size_t>& writes) {
  const Tolerance tolerance = rules_.tolerance.value_or(Tolerance());
  for (size_t i = 0; i < saved_.size(); ++i) {
    auto& [argument, original, expected] = saved_[i];
    if (argument.scratch || (!expected && std::ranges::count(writes, i) == 0)) continue;
    HONE_RETURN_IF_ERROR(Within(
        argument.name, (expected ? *expected : original).CheckClose(argument.buffer, tolerance)));
  }
  if (results.form != expected_form_ || results.buffers.size() != expected_results_.size())
    return Error(Code::kDataLoss, "it gives {:.200}, and the reference {:.200}", results.form,
                 expected_form_.value_or(""));
  for (size_t i = 0; i < results.buffers.size(); ++i)
    HONE_RETURN_IF_ERROR(
        Within("its result", expected_results_[i].CheckClose(results.buffers[i], tolerance)));
  return OkStatus();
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
  const std::vector<size_t>& writes = verified_.at(StrategyText(trial.strategy())).writes;
  const bool warm = rules_.timing_mode == v1::TIMING_MODE_WARM;
  Status outcome;
  if (warm) {
    outcome = entrants_.Run(trial.strategy());
    HONE_RETURN_IF_ERROR(Restore(writes));
  }
  const auto run = [&] {
    if (outcome.ok()) outcome = entrants_.Run(trial.strategy());
  };
  StatusOr<double> time_us;
  entrants_.Sample([&] { time_us = gauges_->TimeUs(run, !warm); });
  if (!time_us.ok()) return Unusable(trial.strategy(), time_us.status());
  trial.add_samples_us(std::max(*time_us, kShortestUs));
  HONE_RETURN_IF_ERROR(Restore(writes));
  return Blame(trial, outcome);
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

StatusOr<std::vector<size_t>> LocalMeasurer::Changed() const {
  std::vector<size_t> changed;
  for (size_t i = 0; i < saved_.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(const bool equal, saved_[i].original.Equals(saved_[i].argument.buffer));
    if (!equal) changed.push_back(i);
  }
  return changed;
}

Status LocalMeasurer::Restore(const std::vector<size_t>& writes) {
  entrants_.Reset();
  for (const size_t i : writes)
    HONE_RETURN_IF_ERROR(saved_[i].original.Restore(saved_[i].argument.buffer));
  return OkStatus();
}

}  // namespace hone
