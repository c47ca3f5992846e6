// The resolver's part for tunes that nobody has asked for.
#include <algorithm>

#include "server/resolve/resolver.h"
#include "tuning/family/offer.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

constexpr int kMaxDisturbedTunes = 3;  // A card that is never quiet must not be tuned on for ever.

// Another strategy would give other bits.
bool MustNotChange(const ProblemInstance& instance) {
  return instance.problem().numerics().deterministic();
}

}  // namespace

bool Resolver::WorthRetuning(const v1::Verdict& verdict) {
  return verdict.provisional() && !verdict.has_pin() &&
         verdict.disturbed_tunes() < kMaxDisturbedTunes;
}

void Resolver::RetuneIfProvisional(const ProblemInstance& instance, const v1::Problem& asked,
                                   const v1::Device& device) {
  const VerdictPtr verdict = Exact(instance);
  // A client's is measured again by the next client that asks while the device is free.
  if (config_.frozen || !verdict || !WorthRetuning(verdict->Head()) ||
      instance.key().measured_by() == kMeasuredByClient)
    return;
  const v1::Verdict whole = verdict->Whole();
  // With a full queue, the next request tries again.
  Retune({.instance = instance,
          .options = {.level = whole.level()},
          .requested_by = whole.requested_by(),
          .asked = asked},
         verdict, device, Scheduler::Urgency::kWhenIdle)
      .IgnoreError();
}

Status Resolver::TuneIfBorrowed(const CheckedQuery& query) {
  if (!MayMeasure(query).ok() || MustNotChange(query.instance)) return OkStatus();
  if (const std::optional<Resolution> found = Find(query);
      !found || found->source == v1::SOURCE_CACHE)
    return OkStatus();
  return Retune(OrderFor(query, "the daemon, for a hot problem"), nullptr, query.device,
                Scheduler::Urgency::kBackground);
}

Status Resolver::RaceFinalists(const CheckedQuery& query, const v1::Strategy& slowed) {
  const VerdictPtr verdict = Exact(query.instance);
  if (!verdict || verdict->pinned() || !MayMeasure(query).ok() || MustNotChange(query.instance))
    return OkStatus();
  const v1::Verdict whole = verdict->Whole();
  DaemonTune::Order order = OrderFor(query, "the daemon, after a drift");
  order.options = {.level = whole.level(), .search = v1::SEARCH_EXHAUSTIVE};
  order.force = true;
  order.finalists = {whole.default_strategy()};
  for (const v1::Ranked& ranked : whole.ranking()) order.finalists.push_back(ranked.strategy());
  if (std::ranges::count(order.finalists, StrategyText(slowed), StrategyText) == 0)
    return OkStatus();
  return Retune(std::move(order), verdict, query.device, Scheduler::Urgency::kBackground);
}

Status Resolver::Retune(DaemonTune::Order order, const VerdictPtr& replaced,
                        const v1::Device& device, Scheduler::Urgency urgency) {
  order.needless = [this, key = order.instance.key().id(), replaced] {
    return parts_.store.Latest(key) != replaced;
  };
  return scheduler_.Enqueue(TaskFor(device, std::move(order)), false, urgency);
}

}  // namespace hone
