#include "server/resolve/chooser.h"

#include "base/hash.h"

namespace hone::server {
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

StatusOr<v1::Answer> Chooser::Choose(const v1::Offer& offer, const Caller& caller,
                                     ChooseStream stream) {
  HONE_ASSIGN_OR_RETURN(CheckedQuery query, parts_.checker.Check(offer, caller.user));
  query.trial = offer.has_passed();
  const std::string occasion = "passes " + Hash(query.key() + offer.occasion());
  if (offer.has_passed() && MayMeasure(query).ok()) {
    v1::Trial trial;
    *trial.mutable_strategy() = offer.passed();
    checks_.Add(occasion, trial);
  }
  HONE_ASSIGN_OR_RETURN(const Resolution resolution,
                        FindOrTune(query, offer, caller, std::move(stream)));
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, parts_.builder.Build(query, resolution));
  answer.set_checked(!offer.occasion().empty() && checks_.Find(occasion, answer.strategy()));
  return answer;
}

// What it returns is held for the query's job, unless the tune was forced.
StatusOr<Resolution> Chooser::FindOrTune(const CheckedQuery& query, const v1::Offer& offer,
                                         const Caller& caller, ChooseStream stream) {
  const auto exact = [&] { return parts_.finder.Exact(query.instance); };
  const auto hold = [&](const Resolution& resolution) {
    return parts_.jobs.Hold(query.job, query.key(), resolution);
  };

  const storage::VerdictPtr before = exact();  // Read first, so that any later one counts as new.
  std::optional<Resolution> known = parts_.jobs.Held(query.job, query.key());
  if (!known && parts_.finder.Suffices(query)) known = {exact(), v1::SOURCE_CACHE};
  if (!known) known = parts_.jobs.Agreed(query.job, query.key());
  if (known && !offer.force()) {
    parts_.builder.Count(query, true);
    return hold(*known);
  }
  if (offer.candidates().empty())
    return Error(Code::kNotFound, "{}: no answer is stored", query.instance.label());

  parts_.builder.Count(query, false);
  if (offer.force()) HONE_RETURN_IF_ERROR(MayMeasureAgain(query, exact()));
  HONE_RETURN_IF_ERROR(MayMeasure(query));
  const Status status = TuneUnderLease(query, offer, before, caller, std::move(stream));
  if (absl::IsAlreadyExists(status)) return hold(Resolution::Default());
  HONE_RETURN_IF_ERROR(status);
  const Resolution tuned{exact(), v1::SOURCE_TUNED};
  return offer.force() ? tuned : hold(tuned);
}

// The first caller of a key holds the lease. If that ends early, those who waited compete for the
// next, and go on from the stored trials.
Status Chooser::TuneUnderLease(const CheckedQuery& query, const v1::Offer& offer,
                               const storage::VerdictPtr& before, const Caller& caller,
                               ChooseStream stream) {
  const auto lease = std::make_shared<Lease>(std::move(stream), lease_timeout_, stopping_);
  const Caller watchful{.name = caller.name,
                        .has_left =
                            [&] {
                              lease->Watch();
                              return caller.has_left();
                            },
                        .on_progress = {},
                        .user = caller.user};
  const auto done = [this, instance = query.instance, level = query.level, before] {
    const storage::VerdictPtr now = parts_.finder.Exact(instance);
    return now && now != before && (now->pinned() || now->Head().level() >= level);
  };

  DaemonTune::Order order = OrderFor(query, caller.name());
  order.any_card = false;
  order.force = offer.force();
  order.needless = done;
  order.lease = lease;
  Status status;
  for (bool began = false; !began && !done() && (status.ok() || absl::IsAborted(status));) {
    Scheduler::Task task = dispatcher_.TaskFor(query.device, order);
    task.joins = !offer.default_meanwhile();
    if (offer.brief()) MoveToBriefLane(task);
    status = scheduler_.Wait(std::move(task), false, watchful, began);
    // The holder's arguments may be why nothing passed, so each caller finds out for itself.
    if (!began && absl::IsFailedPrecondition(status)) status = OkStatus();
  }
  lease->Revoke();
  return done() ? OkStatus() : status;
}

}  // namespace hone::server
