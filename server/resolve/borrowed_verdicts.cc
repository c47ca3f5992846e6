#include "server/resolve/borrowed_verdicts.h"

#include "server/resolve/answer.h"
#include "server/worker/worker_measurer.h"
#include "tuning/family/offer.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

StatusOr<v1::Trial> RunOnce(const ProblemInstance& instance, const v1::Strategy& strategy,
                            const std::string& device, const ComputeResources& resources) {
  HONE_RETURN_IF_ERROR(resources.devices.CheckTunable(device));
  WorkerMeasurer measurer(instance, device, resources);
  HONE_RETURN_IF_ERROR(measurer.trouble());
  HONE_ASSIGN_OR_RETURN(
      std::vector<v1::Trial> trials,
      measurer.Measure({.stage = v1::STAGE_SCREEN, .strategies = {strategy}, .samples = 1}));
  return std::move(trials.front());
}

// A tune does not go on from a trial that is disturbed.
v1::Trial Unchecked(const v1::Strategy& strategy, const Status& why) {
  v1::Trial trial;
  *trial.mutable_strategy() = strategy;
  *trial.mutable_failure() = FailureOf(Ineligible("it cannot be checked: {}", MessageOf(why)));
  trial.set_disturbed(true);
  return trial;
}

// Whether it was measured with other code, and must pass with this. A built-in strategy serves its
// bucket unchecked, a placement runs no code of its own, and a client checks its own candidates.
bool NeedsInheritedCheck(const ProblemInstance& instance, const Resolution& resolution) {
  const v1::Key& key = instance.key();
  if (!resolution.verdict || resolution.verdict->id() == key.id() ||
      key.measured_by() == kMeasuredByClient || key.environment().kind() == v1::DEVICE_KIND_MACHINE)
    return false;
  return resolution.exact() ||
         (resolution.source == v1::SOURCE_BUCKET && instance.code().submission &&
          resolution.verdict->setting() != storage::Record::SettingOf(key));
}

}  // namespace

// No other strategy may stand in, so every caller waits for the one run, in a frozen daemon too. On
// a card that allows no run, Hone's own code serves unchecked, as it does in a bucket.
Status BorrowedVerdicts::CheckInherited(const CheckedQuery& query, const Resolution& resolution,
                                        const Caller& caller) {
  const ProblemInstance& instance = query.instance;
  if (!NeedsInheritedCheck(instance, resolution)) return OkStatus();
  HONE_ASSIGN_OR_RETURN(
      const v1::Answer answer,
      AnswerFromResolution(instance, resolution, resolution.verdict->Head(), query.constraints));
  const v1::Strategy& strategy = answer.strategy();
  std::optional<v1::Trial> check = checks_.Find(instance.key().id(), strategy);
  if (!check || (check->has_failure() && (check->disturbed() || LackedMemory(*check)))) {
    if (!instance.code().submission && !resources_.devices.CheckTunable(query.device.id()).ok())
      return OkStatus();
    bool began = false;
    HONE_RETURN_IF_ERROR(scheduler_.Wait(CheckFor(query, strategy, caller), false, caller, began));
    check = checks_.Find(instance.key().id(), strategy);
  }
  if (check && !check->has_failure()) return OkStatus();
  return InheritedRefused(instance, *resolution.verdict, strategy,
                          check ? OutcomeText(*check) : "its check could not be stored");
}

StatusOr<std::optional<std::string>> BorrowedVerdicts::WhyNotAtTheseSizes(
    const CheckedQuery& query, const Resolution& resolution, v1::OnMiss on_miss,
    const Caller& caller) {
  const ProblemInstance& instance = query.instance;
  const storage::VerdictPtr& verdict = resolution.verdict;
  if (!instance.code().submission || !verdict || resolution.exact()) return std::nullopt;

  HONE_ASSIGN_OR_RETURN(const v1::Answer borrowed,
                        AnswerFromRecord(instance, *verdict, verdict->Head(), query.constraints));
  const v1::Strategy& winner = borrowed.strategy();
  std::optional<v1::Trial> check = checks_.Find(query.key(), winner);
  const StatusOr<v1::Answer> plain = DefaultAnswer(instance, query.constraints);
  if (plain.ok() && StrategyText(plain->strategy()) == StrategyText(winner)) return std::nullopt;

  if (!check && on_miss != v1::ON_MISS_FAIL && on_miss != v1::ON_MISS_PREDICT &&
      MayMeasure(query).ok()) {
    Scheduler::Task task = CheckFor(query, winner, caller);
    bool began = false;
    const Status status =
        on_miss == v1::ON_MISS_BACKGROUND
            ? scheduler_.Enqueue(std::move(task), false, Scheduler::Urgency::kBackground)
            : scheduler_.Wait(std::move(task), false, caller, began);
    if (absl::IsCancelled(status) || status == Stopping()) return status;
    check = checks_.Find(query.key(), winner);
  }
  if (check && !check->has_failure()) return std::nullopt;
  return fmt::format("{} won for {}, but at these sizes {}", StrategyText(winner),
                     borrowed.measured_on(),
                     check ? "it is " + OutcomeText(*check) : "it has not been checked");
}

Scheduler::Task BorrowedVerdicts::CheckFor(const CheckedQuery& query, const v1::Strategy& strategy,
                                           const Caller& caller) {
  const auto work = [this, instance = query.instance, strategy](
                        const std::string& device, Flight& flight, const Scheduler::Checkpoint&) {
    ComputeResources resources = resources_;
    resources.in_background = !flight.followed();
    const StatusOr<v1::Trial> trial = RunOnce(instance, strategy, device, resources);
    if (trial.status() == Stopping() || absl::IsResourceExhausted(trial.status()))
      return trial.status();
    ++counters_.trials;
    checks_.Add(instance.key().id(), trial.ok() ? *trial : Unchecked(strategy, trial.status()));
    return OkStatus();
  };
  return {.key = query.key() + StrategyText(strategy),
          .bucket = {},
          .devices = resources_.devices.EqualTo(query.device),
          .client = caller.name(),
          .work = work,
          .label = query.instance.label(),
          .owner = query.instance.key().owner(),
          .user = query.user};
}

}  // namespace hone::server
