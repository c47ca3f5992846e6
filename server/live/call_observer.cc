#include "server/live/call_observer.h"

#include <algorithm>

#include "tuning/problem/text.h"

namespace hone::server {
namespace {

constexpr int kMaxObservations = 1024;
constexpr size_t kMaxStrategyBytes = 1024;

// Another strategy would give other bits.
bool MustNotChange(const ProblemInstance& instance) {
  return instance.problem().numerics().deterministic();
}

}  // namespace

Status CallObserver::Observe(const v1::ObserveRequest& request, const User& user) {
  if (request.observations_size() > kMaxObservations)
    return BadInput("a report has at most {} observations", kMaxObservations);
  Status first;
  for (const v1::Observation& observation : request.observations()) {
    const Status status = Observe(observation, user);
    if (!absl::IsNotFound(status)) first.Update(status);
  }
  return first;
}

Status CallObserver::Observe(const v1::Observation& observation, const User& user) {
  const Calls calls{observation.strategy(), v1::RUNNER_CLIENT, observation.calls(),
                    observation.samples()};
  HONE_RETURN_IF_ERROR(CheckCalls(calls));
  HONE_ASSIGN_OR_RETURN(const CheckedQuery query, checker_.Check(observation.query(), user));
  if (calls.strategy.ByteSizeLong() > kMaxStrategyBytes ||
      !query.instance.Plan(calls.strategy).ok())
    return BadInput("{}: the strategy cannot have run", query.instance.label());
  Take(query, calls);
  return OkStatus();
}

void CallObserver::Take(const CheckedQuery& query, const Calls& calls) {
  const Profiles::Trend trend = profiles_.Add(query.instance, calls);
  Status queued;
  if (trend.drifted || trend.hot) queued.Update(TuneIfBorrowed(query));
  if (trend.drifted) queued.Update(RaceFinalists(query, calls.strategy));
  if (trend.drifted && absl::IsResourceExhausted(queued)) profiles_.Postpone(query.instance, calls);
}

Status CallObserver::TuneIfBorrowed(const CheckedQuery& query) {
  if (!MayMeasure(query).ok() || MustNotChange(query.instance)) return OkStatus();
  if (const std::optional<Resolution> found = finder_.Find(query);
      !found || found->source == v1::SOURCE_CACHE)
    return OkStatus();
  return dispatcher_.Retune(OrderFor(query, "the daemon, for a hot problem"), nullptr, query.device,
                            Scheduler::Urgency::kBackground);
}

Status CallObserver::RaceFinalists(const CheckedQuery& query, const v1::Strategy& slowed) {
  const storage::VerdictPtr verdict = finder_.Exact(query.instance);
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
  return dispatcher_.Retune(std::move(order), verdict, query.device,
                            Scheduler::Urgency::kBackground);
}

}  // namespace hone::server
