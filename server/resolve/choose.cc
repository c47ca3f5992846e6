// The resolver's part for candidates that clients bring.
#include "base/hash.h"
#include "server/resolve/resolver.h"
#include "tuning/family/offer.h"

namespace hone {
namespace {

// Each round still takes its turn on the device itself.
void MoveToBriefLane(Scheduler::Task& task) {
  task.work = [work = std::move(task.work), device = task.devices.front()](
                  const std::string&, Flight& flight, const Scheduler::Checkpoint& checkpoint) {
    return work(device, flight, checkpoint);
  };
  task.devices = {task.devices.front() + "#brief"};
}

}  // namespace

StatusOr<Question> Resolver::Check(const v1::Offer& offer, const User& user) const {
  return Check(offer.query(), user, offer.query().device(),
               [&](const v1::Device& device) { return SubjectOf(offer, device.environment()); });
}

StatusOr<v1::Answer> Resolver::Choose(const v1::Offer& offer, const Caller& caller,
                                      ChooseStream stream) {
  HONE_ASSIGN_OR_RETURN(Question question, Check(offer, caller.user));
  question.trial = offer.has_passed();
  const std::string occasion = "passes " + Hash(question.subject.key().id() + offer.occasion());
  if (offer.has_passed() && MayMeasure(question).ok()) {
    v1::Trial trial;
    *trial.mutable_strategy() = offer.passed();
    passes_.Add(occasion, trial);
  }
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, ChooseFor(question, offer, caller, std::move(stream)));
  answer.set_checked(!offer.occasion().empty() && passes_.Find(occasion, answer.strategy()));
  return answer;
}

StatusOr<v1::Answer> Resolver::ChooseFor(const Question& question, const v1::Offer& offer,
                                         const Caller& caller, ChooseStream stream) {
  const Subject& subject = question.subject;
  const bool can_measure = !offer.candidates().empty();

  const VerdictPtr before = Exact(subject);  // Read first, so that any later one counts as new.
  std::optional<Basis> known = jobs_.Held(question.job, subject.key().id());
  if (!known && SufficesWithFleet(question)) known = {Exact(subject), v1::SOURCE_CACHE};
  if (!known) known = jobs_.Agreed(question.job, subject.key().id());
  if (known && !offer.force()) {
    Count(question, true);
    return HoldAndAnswer(question, *known);
  }
  if (!can_measure) return Error(Code::kNotFound, "{}: no answer is stored", subject.label());

  Count(question, false);
  if (offer.force()) HONE_RETURN_IF_ERROR(CheckForce(question));
  HONE_RETURN_IF_ERROR(MayMeasure(question));
  const Status status = TuneUnderLease(question, offer, before, caller, std::move(stream));
  if (absl::IsAlreadyExists(status)) return HoldAndAnswer(question, {nullptr, v1::SOURCE_DEFAULT});
  HONE_RETURN_IF_ERROR(status);
  const Basis tuned{Exact(subject), v1::SOURCE_TUNED};
  return offer.force() ? Answer(question, tuned) : HoldAndAnswer(question, tuned);
}

// The first caller of a key holds the lease. If that ends early, those who waited compete for the
// next, and go on from the stored trials.
Status Resolver::TuneUnderLease(const Question& question, const v1::Offer& offer,
                                const VerdictPtr& before, const Caller& caller,
                                ChooseStream stream) {
  const auto lease = std::make_shared<Lease>(std::move(stream), config_.lease_timeout, stopping_);
  const Caller watchful{.name = caller.name,
                        .has_left =
                            [&] {
                              lease->Watch();
                              return caller.has_left();
                            },
                        .on_progress = {},
                        .user = caller.user};
  const auto done = [this, subject = question.subject, level = question.level, before] {
    const VerdictPtr now = Exact(subject);
    return now && now != before && (now->pinned() || now->Head().level() >= level);
  };

  DaemonTune::Order order = OrderFor(question, caller.name());
  order.any_card = false;
  order.force = offer.force();
  order.needless = done;
  order.lease = lease;
  Status status;
  for (bool began = false; !began && !done() && (status.ok() || absl::IsAborted(status));) {
    Scheduler::Task task = TaskFor(question.device, order);
    task.joins = !offer.default_meanwhile();
    if (offer.brief()) MoveToBriefLane(task);
    status = scheduler_.Wait(std::move(task), false, watchful, began);
    // The holder's arguments may be why nothing passed, so each caller finds out for itself.
    if (!began && absl::IsFailedPrecondition(status)) status = OkStatus();
  }
  lease->Revoke();
  return done() ? OkStatus() : status;
}

}  // namespace hone
