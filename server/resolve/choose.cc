// The resolver's part for candidates that clients bring.
#include <algorithm>

#include "server/resolve/resolver.h"
#include "tuning/offer.h"

namespace hone {

StatusOr<v1::Answer> Resolver::Choose(const v1::Offer& offer, const Caller& caller,
                                      ChooseStream stream) {
  HONE_ASSIGN_OR_RETURN(const Question question, Check(offer.query(), offer.query().device(),
                                                       [&](const v1::Environment& environment) {
                                                         return SubjectOf(offer, environment);
                                                       }));
  const Subject& subject = question.subject;
  const bool can_measure = !offer.candidates().empty();

  std::optional<Basis> known = jobs_.Held(question.job, subject.key().id());
  if (!known && Suffices(question)) known = {Exact(subject), v1::SOURCE_CACHE};
  if (known && !offer.force() && (known->verdict || can_measure)) {
    ++(known->verdict ? parts_.counters.hits : parts_.counters.misses);
    return HoldAndAnswer(question, *known);
  }
  if (!can_measure) return Error(Code::kNotFound, "{}: no answer is stored", subject.label());

  ++parts_.counters.misses;
  const Status status = TuneUnderLease(question, offer, caller, std::move(stream));
  if (absl::IsAlreadyExists(status)) return HoldAndAnswer(question, {nullptr, v1::SOURCE_DEFAULT});
  HONE_RETURN_IF_ERROR(status);
  const Basis tuned{Exact(subject), v1::SOURCE_TUNED};
  return offer.force() ? Answer(question, tuned) : HoldAndAnswer(question, tuned);
}

// The first caller of a key holds the lease. If that ends early, those who waited compete for the
// next, and go on from the stored trials.
Status Resolver::TuneUnderLease(const Question& question, const v1::Offer& offer,
                                const Caller& caller, ChooseStream stream) {
  const auto lease = std::make_shared<Lease>(std::move(stream), lease_timeout_, stopping_);
  const Caller watchful{.name = caller.name,
                        .has_left =
                            [&] {
                              lease->Watch();
                              return caller.has_left();
                            },
                        .on_progress = {}};
  const auto done = [this, subject = question.subject, level = question.level,
                     before = Exact(question.subject)] {
    const VerdictPtr now = Exact(subject);
    return now != before && now->level() >= level;
  };

  DaemonTune::Order order{.subject = question.subject,
                          .options = {},
                          .requested_by = caller.name(),
                          .force = offer.force(),
                          .needless = done,
                          .lease = lease};
  order.options.level = question.level;
  Status status;
  for (bool began = false; !began && !done() && (status.ok() || absl::IsAborted(status));) {
    Scheduler::Task task = TaskFor(question.device, order);
    task.joins = !offer.default_meanwhile();
    status = scheduler_.Wait(std::move(task), false, watchful, began);
    // The holder's arguments may be why nothing passed, so each caller finds out for itself.
    if (!began && absl::IsFailedPrecondition(status)) status = OkStatus();
  }
  lease->Revoke();
  return done() ? OkStatus() : status;
}

// The latest of the client-measured verdicts that have the problem's name and attributes.
VerdictPtr Resolver::FindChoice(const v1::Problem& problem) const {
  VerdictPtr latest;
  for (const StoredVerdict& stored : parts_.store.Verdicts()) {
    const v1::Key& key = stored.verdict->key();
    const auto& attributes = key.problem().attributes();
    const bool matches =
        key.measured_by() == kMeasuredByClient &&
        key.problem().operation() == problem.operation() &&
        std::ranges::all_of(problem.attributes(), [&](const auto& wanted) {
          return attributes.contains(wanted.first) && attributes.at(wanted.first) == wanted.second;
        });
    if (matches &&
        (!latest || stored.verdict->created_unix_seconds() > latest->created_unix_seconds()))
      latest = stored.verdict;
  }
  return latest;
}

}  // namespace hone
