// The resolver's part for tunes that nobody has asked for.
#include <algorithm>

#include "server/resolve/resolver.h"
#include "tuning/family/offer.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

constexpr int kMaxDisturbedTunes = 3;  // A card that is never quiet must not be tuned on for ever.

// Another strategy would give other bits.
bool MustNotChange(const Subject& subject) { return subject.problem().numerics().deterministic(); }

}  // namespace

bool Resolver::WorthRetuning(const v1::Verdict& verdict) {
  return verdict.provisional() && !verdict.has_pin() &&
         verdict.disturbed_tunes() < kMaxDisturbedTunes;
}

void Resolver::RetuneIfProvisional(const Subject& subject, const v1::Problem& asked,
                                   const v1::Device& device) {
  const VerdictPtr verdict = Exact(subject);
  // A client's is measured again by the next client that asks while the device is free.
  if (config_.frozen || !verdict || !WorthRetuning(verdict->Head()) ||
      subject.key().measured_by() == kMeasuredByClient)
    return;
  const v1::Verdict whole = verdict->Whole();
  // With a full queue, the next request tries again.
  Retune({.subject = subject,
          .options = {.level = whole.level()},
          .requested_by = whole.requested_by(),
          .asked = asked},
         verdict, device, Scheduler::Urgency::kWhenIdle)
      .IgnoreError();
}

Status Resolver::TuneIfBorrowed(const Question& question) {
  if (!MayMeasure(question).ok() || MustNotChange(question.subject)) return OkStatus();
  if (const std::optional<Basis> found = Find(question);
      !found || found->source == v1::SOURCE_CACHE)
    return OkStatus();
  return Retune(OrderFor(question, "the daemon, for a hot problem"), nullptr, question.device,
                Scheduler::Urgency::kBackground);
}

Status Resolver::RaceFinalists(const Question& question, const v1::Strategy& slowed) {
  const VerdictPtr verdict = Exact(question.subject);
  if (!verdict || verdict->pinned() || !MayMeasure(question).ok() ||
      MustNotChange(question.subject))
    return OkStatus();
  const v1::Verdict whole = verdict->Whole();
  DaemonTune::Order order = OrderFor(question, "the daemon, after a drift");
  order.options = {.level = whole.level(), .search = v1::SEARCH_EXHAUSTIVE};
  order.force = true;
  order.finalists = {whole.default_strategy()};
  for (const v1::Ranked& ranked : whole.ranking()) order.finalists.push_back(ranked.strategy());
  if (std::ranges::count(order.finalists, StrategyText(slowed), StrategyText) == 0)
    return OkStatus();
  return Retune(std::move(order), verdict, question.device, Scheduler::Urgency::kBackground);
}

Status Resolver::Retune(DaemonTune::Order order, const VerdictPtr& replaced,
                        const v1::Device& device, Scheduler::Urgency urgency) {
  order.needless = [this, key = order.subject.key().id(), replaced] {
    return parts_.store.Latest(key) != replaced;
  };
  return scheduler_.Leave(TaskFor(device, std::move(order)), false, urgency);
}

}  // namespace hone
