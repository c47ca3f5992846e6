#include "server/route/route_advisor.h"

#include <cmath>

#include "base/hash.h"
#include "server/route/payback.h"
#include "server/worker/worker_measurer.h"
#include "tuning/live/contest.h"
#include "tuning/problem/tensor.h"

namespace hone::server {
namespace {

constexpr int kMaxRoutedProblems = 4;
constexpr std::chrono::seconds kRetryFailedAfter(60);  // Memory may be free by then.
constexpr Seconds kRoomLasts{3};                       // Clients ask at most once a second.
constexpr Seconds kPaybackWithin{900};
constexpr double kReinvested = 0.75;  // Of the time that routed calls gain.

v1::RouteResponse Undecided(v1::Standing standing, const std::string& reason) {
  v1::RouteResponse response;
  response.set_standing(standing);
  response.set_reason(reason);
  return response;
}

Status CheckRequest(const v1::RouteRequest& request) {
  if (request.queries().empty() || request.queries_size() > kMaxRoutedProblems)
    return BadInput("a routed call has 1 to {} problems", kMaxRoutedProblems);
  for (const double figure :
       {request.time_us(), request.calls_per_second(), request.gained_seconds()}) {
    if (!std::isfinite(figure) || figure < 0)
      return BadInput("a routed call has an impossible time or rate");
  }
  return OkStatus();
}

Status CheckFits(const ProblemInstance& instance, int64_t limit_bytes) {
  int64_t bytes = 0;
  for (const v1::Tensor* tensor : TensorsOf(instance.problem())) bytes += SpanBytes(*tensor);
  if (bytes < limit_bytes) return OkStatus();
  return Error(
      Code::kResourceExhausted,
      "its {} MiB are more than tuning.background_memory_share and tuning.memory_limit_mib "
      "allow; record it, and tune it ahead",
      bytes >> 20);
}

// A contest's outcome holds only for the code and the libraries that Hone's kernel came from.
v1::Offer ContestOf(v1::Offer offer, const std::vector<CheckedQuery>& problems) {
  std::string code = offer.checksum();
  for (const CheckedQuery& problem : problems) code += "\n" + problem.instance.key().candidates();
  offer.set_checksum(Hash(code));
  return offer;
}

}  // namespace

StatusOr<v1::RouteResponse> RouteAdvisor::Route(const v1::RouteRequest& request,
                                                const Caller& caller) {
  HONE_RETURN_IF_ERROR(CheckRequest(request));
  std::vector<CheckedQuery> problems;
  for (const v1::Query& sent : request.queries()) {
    HONE_ASSIGN_OR_RETURN(CheckedQuery problem, checker_.Check(sent, caller.user));
    problems.push_back(std::move(problem));
  }
  const v1::Offer offer = ContestOf(request.contest(), problems);
  HONE_ASSIGN_OR_RETURN(const CheckedQuery contest, checker_.Check(offer, caller.user));

  if (caller.user.role >= Role::kTune) {
    scheduler_.NoteUse(contest.device.id());
    if (const Seconds gained(request.gained_seconds()); gained > Seconds()) {
      statistics_.Add(problems.front().instance, {.gained_seconds = gained.count()});
      scheduler_.Earn(contest.device.id(), kReinvested * gained);
    }
  }

  v1::RouteResponse response = Advise(request, contest, problems, caller);
  if (response.standing() == v1::STANDING_CONTEST) *response.mutable_contest() = offer;
  // The job's other nodes will ask for the plans as soon as they hear of this.
  if (response.standing() == v1::STANDING_HONE && contest.job.spans_nodes() &&
      !jobs_.HasDecided(contest.job, contest.key())) {
    for (const CheckedQuery& problem : problems) {
      if (const std::optional<Resolution> found = finder_.Find(problem))
        jobs_.ShareWithOtherNodes(problem, *found, request.exact());
    }
  }
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::RouteResponse> agreed,
                        jobs_.Route(contest.job, contest.key(), request, response));
  return agreed.value_or(Undecided(v1::STANDING_QUEUED, "another rank went on without it"));
}

Status RouteAdvisor::MakeRoom(const v1::DeviceSelector& selector) {
  HONE_ASSIGN_OR_RETURN(const v1::Device* device, resources_.devices.Select(selector));
  scheduler_.Vacate(device->id(), kRoomLasts);
  resources_.workers.Retire(MeasuringRole(device->id()));
  return OkStatus();
}

v1::RouteResponse RouteAdvisor::Advise(const v1::RouteRequest& request, const CheckedQuery& contest,
                                       const std::vector<CheckedQuery>& problems,
                                       const Caller& caller) {
  const storage::VerdictPtr verdict = finder_.Exact(contest.instance);
  v1::RouteResponse decision;
  if (verdict) {
    verdict->Touch();
    decision = DecisionOf(verdict->Whole());
    if (decision.standing() == v1::STANDING_RIVAL) return decision;
  }

  std::vector<v1::Answer> answers;
  std::vector<const CheckedQuery*> untuned;
  for (const CheckedQuery& problem : problems) {
    StatusOr<v1::Answer> answer = Tuned(problem, request.exact());
    if (absl::IsNotFound(answer.status())) {
      untuned.push_back(&problem);
    } else if (!answer.ok()) {
      return Undecided(v1::STANDING_SKIPPED, MessageOf(answer.status()));
    } else {
      answers.push_back(*std::move(answer));
    }
  }
  if (!untuned.empty()) {
    const Status queued = OrderTunes(request, problems, untuned, caller);
    return queued.ok() ? Undecided(v1::STANDING_QUEUED, "not tuned yet")
                       : Undecided(v1::STANDING_SKIPPED, MessageOf(queued));
  }

  if (!verdict) {
    if (MayMeasure(contest).ok())
      return Undecided(v1::STANDING_CONTEST, "it is tuned, and about to be timed beside Hone's");
    decision = DecisionWithoutContest(answers);
  }
  for (const v1::Answer& answer : answers)
    decision.set_revision(std::max(decision.revision(), answer.revision()));
  return decision;
}

StatusOr<v1::Answer> RouteAdvisor::Tuned(const CheckedQuery& problem, bool exact) const {
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, finder_.Peek(problem));
  if (exact && !answer.measured_on().empty()) return absl::NotFoundError("it has no verdict");
  return answer;
}

// Fails with the reason why no tune is to come.
Status RouteAdvisor::OrderTunes(const v1::RouteRequest& request,
                                const std::vector<CheckedQuery>& problems,
                                const std::vector<const CheckedQuery*>& untuned,
                                const Caller& caller) {
  HONE_RETURN_IF_ERROR(MayMeasure(*untuned.front()));
  const v1::Device& device = problems.front().device;
  for (const CheckedQuery* problem : untuned)
    HONE_RETURN_IF_ERROR(
        CheckFits(problem->instance, resources_.devices.BackgroundBytes(device.id())));
  const std::optional<v1::Ceilings> ceilings = resources_.devices.CeilingsOf(device.id());
  if (!ceilings) {
    const auto survey = [&](const std::string&, Flight&, const Scheduler::Checkpoint&) {
      HONE_RETURN_IF_ERROR(resources_.devices.CheckTunable(device.id()));
      return SurveyDevice(device.id(), device.environment(), resources_);
    };
    return Enqueue({.key = "survey " + device.id(),
                    .bucket = {},
                    .devices = {device.id()},
                    .client = caller.name(),
                    .work = survey,
                    .label = "the hardware's limits",
                    .user = caller.user,
                    .payback = INFINITY},
                   false);
  }
  if (request.time_us() == 0) return OkStatus();

  PaybackModel model{request.time_us(), 0, request.calls_per_second()};
  for (const CheckedQuery& problem : problems)
    model.limit_us += LimitUs(problem.instance.cost(), *ceilings, v1::TIMING_MODE_COLD);
  const bool pays = model.payback() * kPaybackWithin.count() >= 1;
  for (const CheckedQuery* problem : untuned) {
    Scheduler::Task task = dispatcher_.TaskFor(*problem, caller, request.exact(),
                                               {.time = {}, .evaluations = model.candidates()});
    task.payback = model.payback();
    if (!pays) scheduler_.Withdraw(task, !request.exact());
    if (pays) HONE_RETURN_IF_ERROR(Enqueue(std::move(task), !request.exact()));
  }
  if (pays) return OkStatus();
  if (!model.near_limit())
    return absl::FailedPreconditionError("a tune would cost more than it gains in 15 minutes");
  return Error(Code::kFailedPrecondition, "it is near the hardware's limit of {:.1f} us already",
               model.limit_us);
}

// Callers keep asking, so a task that has failed is not queued again for a while.
Status RouteAdvisor::Enqueue(Scheduler::Task task, bool any_in_bucket) {
  const std::string name = any_in_bucket && !task.bucket.empty() ? task.bucket : task.key;
  {
    const std::lock_guard lock(mutex_);
    const Failure* const failure = failures_.Find(name);
    if (failure != nullptr && Clock::now() < failure->until) return failure->status;
  }
  task.work = [this, name, work = std::move(task.work)](const std::string& device, Flight& flight,
                                                        const Scheduler::Checkpoint& checkpoint) {
    const Status status = work(device, flight, checkpoint);
    if (!status.ok() && !absl::IsAborted(status)) {
      const std::lock_guard lock(mutex_);
      failures_.Put(name, {status, Clock::now() + kRetryFailedAfter});
    }
    return status;
  };
  return scheduler_.Enqueue(std::move(task), any_in_bucket, Scheduler::Urgency::kBackground);
}

}  // namespace hone::server
