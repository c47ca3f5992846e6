// The resolver's part for strategies that have won elsewhere: a submitted kernel at other sizes,
// and any strategy before an upgrade.
#include "server/resolve/answer.h"
#include "server/resolve/resolver.h"
#include "server/worker/worker_measurer.h"
#include "tuning/family/offer.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

StatusOr<v1::Trial> RunOnce(const Subject& subject, const v1::Strategy& strategy,
                            const std::string& device, const Machinery& machinery) {
  HONE_RETURN_IF_ERROR(machinery.devices.CheckTunable(device));
  WorkerMeasurer measurer(subject, device, machinery);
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
bool NeedsInheritedCheck(const Subject& subject, const Basis& basis) {
  const v1::Key& key = subject.key();
  if (!basis.verdict || basis.verdict->id() == key.id() || key.measured_by() == kMeasuredByClient ||
      key.environment().kind() == v1::DEVICE_KIND_MACHINE)
    return false;
  return basis.exact() || (basis.source == v1::SOURCE_BUCKET && subject.code().submission &&
                           basis.verdict->setting() != Record::SettingOf(key));
}

}  // namespace

// No other strategy may stand in, so every caller waits for the one run, in a frozen daemon too. On
// a card that allows no run, Hone's own code serves unchecked, as it does in a bucket.
Status Resolver::CheckInherited(const Question& question, const Basis& basis,
                                const Caller& caller) {
  const Subject& subject = question.subject;
  if (!NeedsInheritedCheck(subject, basis)) return OkStatus();
  HONE_ASSIGN_OR_RETURN(
      const v1::Answer answer,
      AnswerFromBasis(subject, basis, basis.verdict->Head(), question.constraints));
  const v1::Strategy& strategy = answer.strategy();
  std::optional<v1::Trial> check = passes_.Find(subject.key().id(), strategy);
  if (!check || (check->has_failure() && (check->disturbed() || LackedMemory(*check)))) {
    if (!subject.code().submission &&
        !parts_.machinery.devices.CheckTunable(question.device.id()).ok())
      return OkStatus();
    bool began = false;
    HONE_RETURN_IF_ERROR(
        scheduler_.Wait(CheckFor(question, strategy, caller), false, caller, began));
    check = passes_.Find(subject.key().id(), strategy);
  }
  if (check && !check->has_failure()) return OkStatus();
  return Disinherited(subject, *basis.verdict, strategy,
                      check ? OutcomeText(*check) : "its check could not be stored");
}

StatusOr<v1::Answer> Resolver::AnswerIfPassed(const Question& question, const Basis& basis,
                                              v1::OnMiss on_miss, const Caller& caller) {
  const Subject& subject = question.subject;
  const std::string& key = subject.key().id();
  HONE_ASSIGN_OR_RETURN(const Basis held, jobs_.Hold(question.job, key, basis));
  HONE_RETURN_IF_ERROR(CheckInherited(question, held, caller));
  if (!subject.code().submission || !held.verdict || held.exact()) return Answer(question, held);

  HONE_ASSIGN_OR_RETURN(
      const v1::Answer borrowed,
      AnswerFromRecord(subject, *held.verdict, held.verdict->Head(), question.constraints));
  const v1::Strategy& winner = borrowed.strategy();
  std::optional<v1::Trial> check = passes_.Find(key, winner);
  const StatusOr<v1::Answer> plain = DefaultAnswer(subject, question.constraints);
  if (plain.ok() && StrategyText(plain->strategy()) == StrategyText(winner))
    return Answer(question, held);

  if (!check && on_miss != v1::ON_MISS_FAIL && on_miss != v1::ON_MISS_PREDICT &&
      MayMeasure(question).ok()) {
    Scheduler::Task task = CheckFor(question, winner, caller);
    bool began = false;
    const Status status =
        on_miss == v1::ON_MISS_BACKGROUND
            ? scheduler_.Leave(std::move(task), false, Scheduler::Urgency::kBackground)
            : scheduler_.Wait(std::move(task), false, caller, began);
    if (absl::IsCancelled(status) || status == Stopping()) return status;
    check = passes_.Find(key, winner);
  }
  if (check && !check->has_failure()) return Answer(question, held);
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, Answer(question, {nullptr, v1::SOURCE_DEFAULT}));
  answer.set_skipped_reason(fmt::format(
      "{} won for {}, but at these sizes {}", StrategyText(winner), borrowed.measured_on(),
      check ? "it is " + OutcomeText(*check) : "it has not been checked"));
  return answer;
}

Scheduler::Task Resolver::CheckFor(const Question& question, const v1::Strategy& strategy,
                                   const Caller& caller) {
  const auto work = [this, subject = question.subject, strategy](
                        const std::string& device, Flight& flight, const Scheduler::Checkpoint&) {
    Machinery machinery = parts_.machinery;
    machinery.in_background = !flight.followed();
    const StatusOr<v1::Trial> trial = RunOnce(subject, strategy, device, machinery);
    if (trial.status() == Stopping() || absl::IsResourceExhausted(trial.status()))
      return trial.status();
    ++parts_.counters.trials;
    passes_.Add(subject.key().id(), trial.ok() ? *trial : Unchecked(strategy, trial.status()));
    return OkStatus();
  };
  return {.key = question.subject.key().id() + StrategyText(strategy),
          .bucket = {},
          .devices = parts_.machinery.devices.EqualTo(question.device),
          .client = caller.name(),
          .work = work,
          .label = question.subject.label(),
          .owner = question.subject.key().owner(),
          .user = question.user};
}

}  // namespace hone
