#include "server/live/adapter.h"

namespace hone {
namespace {

constexpr int kMaxObservations = 1024;
constexpr size_t kMaxStrategyBytes = 1024;

}  // namespace

Status Adapter::Observe(const v1::ObserveRequest& request, const User& user) {
  if (request.observations_size() > kMaxObservations)
    return BadInput("a report has at most {} observations", kMaxObservations);
  Status first;
  for (const v1::Observation& observation : request.observations()) {
    const Status status = Observe(observation, user);
    if (!absl::IsNotFound(status)) first.Update(status);
  }
  return first;
}

Status Adapter::Observe(const v1::Observation& observation, const User& user) {
  const Calls calls{observation.strategy(), v1::RUNNER_CLIENT, observation.calls(),
                    observation.samples()};
  HONE_RETURN_IF_ERROR(CheckCalls(calls));
  HONE_ASSIGN_OR_RETURN(const Question question, resolver_.Check(observation.query(), user));
  if (calls.strategy.ByteSizeLong() > kMaxStrategyBytes ||
      !question.subject.Plan(calls.strategy).ok())
    return BadInput("{}: the strategy cannot have run", question.subject.label());
  Take(question, calls);
  return OkStatus();
}

void Adapter::Take(const Question& question, const Calls& calls) {
  const Profiles::Trend trend = profiles_.Add(question.subject, calls);
  Status queued;
  if (trend.drifted || trend.hot) queued.Update(resolver_.TuneIfBorrowed(question));
  if (trend.drifted) queued.Update(resolver_.RaceFinalists(question, calls.strategy));
  if (trend.drifted && absl::IsResourceExhausted(queued))
    profiles_.Postpone(question.subject, calls);
}

}  // namespace hone
