#include "server/live/call_observer.h"

namespace hone {
namespace {

constexpr int kMaxObservations = 1024;
constexpr size_t kMaxStrategyBytes = 1024;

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
  HONE_ASSIGN_OR_RETURN(const CheckedQuery query, resolver_.Check(observation.query(), user));
  if (calls.strategy.ByteSizeLong() > kMaxStrategyBytes ||
      !query.instance.Plan(calls.strategy).ok())
    return BadInput("{}: the strategy cannot have run", query.instance.label());
  Take(query, calls);
  return OkStatus();
}

void CallObserver::Take(const CheckedQuery& query, const Calls& calls) {
  const Profiles::Trend trend = profiles_.Add(query.instance, calls);
  Status queued;
  if (trend.drifted || trend.hot) queued.Update(resolver_.TuneIfBorrowed(query));
  if (trend.drifted) queued.Update(resolver_.RaceFinalists(query, calls.strategy));
  if (trend.drifted && absl::IsResourceExhausted(queued)) profiles_.Postpone(query.instance, calls);
}

}  // namespace hone
