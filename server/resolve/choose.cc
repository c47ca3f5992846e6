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

StatusOr<CheckedQuery> Resolver::Check(const v1::Offer& offer, const User& user) const {
  return Check(offer.query(), user, offer.query().device(),
               [&](const v1::Device& device) { return InstanceOf(offer, device.environment()); });
}

StatusOr<v1::Answer> Resolver::Choose(const v1::Offer& offer, const Caller& caller,
                                      ChooseStream stream) {
  HONE_ASSIGN_OR_RETURN(CheckedQuery query, Check(offer, caller.user));
  query.trial = offer.has_passed();
  const std::string occasion = "passes " + Hash(query.instance.key().id() + offer.occasion());
  if (offer.has_passed() && MayMeasure(query).ok()) {
    v1::Trial trial;
    *trial.mutable_strategy() = offer.passed();
    checks_.Add(occasion, trial);
  }
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, ChooseFor(query, offer, caller, std::move(stream)));
  answer.set_checked(!offer.occasion().empty() && checks_.Find(occasion, answer.strategy()));
  return answer;
}

StatusOr<v1::Answer> Resolver::ChooseFor(const CheckedQuery& query, const v1::Offer& offer,
                                         const Caller& caller, ChooseStream stream) {
  const ProblemInstance& instance = query.instance;
  const bool can_measure = !offer.candidates().empty();

  const VerdictPtr before = Exact(instance);  // Read first, so that any later one counts as new.
  std::optional<Resolution> known = jobs_.Held(query.job, instance.key().id());
  if (!known && SufficesWithFleet(query)) known = {Exact(instance), v1::SOURCE_CACHE};
  if (!known) known = jobs_.Agreed(query.job, instance.key().id());
  if (known && !offer.force()) {
    Count(query, true);
    return HoldAndAnswer(query, *known);
  }
  if (!can_measure) return Error(Code::kNotFound, "{}: no answer is stored", instance.label());

  Count(query, false);
  if (offer.force()) HONE_RETURN_IF_ERROR(CheckForce(query));
  HONE_RETURN_IF_ERROR(MayMeasure(query));
  const Status status = TuneUnderLease(query, offer, before, caller, std::move(stream));
  if (absl::IsAlreadyExists(status)) return HoldAndAnswer(query, {nullptr, v1::SOURCE_DEFAULT});
  HONE_RETURN_IF_ERROR(status);
  const Resolution tuned{Exact(instance), v1::SOURCE_TUNED};
  return offer.force() ? Answer(query, tuned) : HoldAndAnswer(query, tuned);
}

// The first caller of a key holds the lease. If that ends early, those who waited compete for the
// next, and go on from the stored trials.
Status Resolver::TuneUnderLease(const CheckedQuery& query, const v1::Offer& offer,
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
  const auto done = [this, instance = query.instance, level = query.level, before] {
    const VerdictPtr now = Exact(instance);
    return now && now != before && (now->pinned() || now->Head().level() >= level);
  };

  DaemonTune::Order order = OrderFor(query, caller.name());
  order.any_card = false;
  order.force = offer.force();
  order.needless = done;
  order.lease = lease;
  Status status;
  for (bool began = false; !began && !done() && (status.ok() || absl::IsAborted(status));) {
    Scheduler::Task task = TaskFor(query.device, order);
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
