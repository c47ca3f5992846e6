#include "server/resolve/tune.h"

#include <algorithm>

#include "server/lease/leased_measurer.h"
#include "server/worker/worker_measurer.h"
#include "tuning/loop.h"
#include "tuning/trial.h"

namespace hone {

Status DaemonTune::Run(const std::string& device, Flight& flight,
                       const Scheduler::Checkpoint& checkpoint) {
  if (!tuner_ && order_.needless && order_.needless()) return OkStatus();
  const Subject& subject = order_.subject;
  Status paused;
  const auto measure = [&]() -> StatusOr<v1::Verdict> {
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<DeviceMeasurer> measurer, NewMeasurer(device));
    if (!tuner_) Begin();
    return RunTune(*tuner_, *measurer, [&](const v1::Progress& progress) {
      parts_.store.AddTrials(subject.key().id(),
                             std::vector(progress.trials().begin(), progress.trials().end()));
      parts_.counters.trials += progress.trials_size();
      parts_.log.Round(subject.label(), progress);
      flight.Publish(progress);
      return paused = checkpoint(measurer->device_time(),
                                 std::ranges::any_of(progress.trials(), &v1::Trial::disturbed));
    });
  };

  StatusOr<v1::Verdict> verdict = measure();
  if (!paused.ok() || verdict.status() == Stopping()) return verdict.status();
  if (!verdict.ok()) {
    parts_.log.Failed(subject.label(), verdict.status());
    return Within(subject.label(), verdict.status());
  }
  Save(*std::move(verdict));
  return OkStatus();
}

StatusOr<std::unique_ptr<DeviceMeasurer>> DaemonTune::NewMeasurer(const std::string& device) const {
  if (order_.lease)
    return std::make_unique<LeasedMeasurer>(order_.subject, device, parts_.machinery, parts_.store,
                                            *order_.lease);
  HONE_RETURN_IF_ERROR(parts_.machinery.devices.CheckTunable(device));
  auto measurer = std::make_unique<WorkerMeasurer>(order_.subject, device, parts_.machinery);
  HONE_RETURN_IF_ERROR(measurer->trouble());
  return measurer;
}

void DaemonTune::Begin() {
  const Subject& subject = order_.subject;
  TuneOptions& options = order_.options;
  if (const std::optional<StoredVerdict> stored = parts_.store.FindVerdict(subject.key().id())) {
    earlier_ = stored->verdict;
    options.stored_winner = earlier_->ranking(0).strategy();
    if (!order_.force && !earlier_->incomplete())
      options.level = std::max(options.level, earlier_->level());
  }
  const bool retune = earlier_ && earlier_->provisional() && !order_.force;
  ++(retune ? parts_.counters.retunes : parts_.counters.tunes);
  std::ranges::copy(parts_.catalog.Hints(subject), std::back_inserter(options.hints));
  options.seed =
      std::hash<std::string>()(subject.key().id()) + (earlier_ ? earlier_->revision() : 0);
  Space space = subject.MakeSpace();
  Stock(space);
  tuner_ = std::make_unique<Tuner>(std::move(space), options);
  if (order_.force) return;

  // Memory that was short then may be free now, and a device that was busy may be quiet. In a
  // client, a candidate can fail because of that process or of that call's arguments.
  std::vector<v1::Trial> trials = parts_.store.Trials(subject.key().id());
  std::erase_if(trials, [&](const v1::Trial& trial) {
    return LackedMemory(trial) || trial.disturbed() || (order_.lease && trial.has_failure());
  });
  tuner_->Tell(trials, {});
}

// In a family with a cost model, each module serves many strategies and problems.
void DaemonTune::Stock(const Space& space) const {
  constexpr size_t kLookedAt = 128;
  const Subject& subject = order_.subject;
  const auto& [time, evaluations] = order_.options.budget;
  if (subject.environment().kind() != v1::DEVICE_KIND_GPU ||
      order_.options.level == v1::LEVEL_MINIMAL || time || evaluations || space.size() == 0 ||
      std::ranges::max(space.costs()) <= 0)
    return;
  std::vector<v1::Plan> plans;
  for (size_t point = 0; point < std::min(space.size(), kLookedAt); ++point) {
    if (StatusOr<v1::Plan> plan = subject.Plan(space[point]); plan.ok())
      plans.push_back(*std::move(plan));
  }
  parts_.machinery.modules.Stock(std::move(plans), ModuleCache::TargetOf(subject));
}

void DaemonTune::Save(v1::Verdict verdict) const {
  order_.subject.Stamp(verdict);
  verdict.set_requested_by(order_.requested_by);
  verdict.set_created_unix_seconds(time(nullptr));
  if (verdict.provisional())
    verdict.set_disturbed_tunes(1 + (earlier_ ? earlier_->disturbed_tunes() : 0));
  const VerdictPtr saved = parts_.store.AddVerdict(std::move(verdict)).verdict;
  parts_.catalog.Add(saved);
  parts_.log.Tuned(*saved);
}

}  // namespace hone
