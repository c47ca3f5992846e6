#include "server/route/advisor.h"

#include <cmath>

#include "base/hash.h"
#include "server/route/payback.h"
#include "server/worker/worker_measurer.h"
#include "tuning/live/contest.h"
#include "tuning/problem/tensor.h"

namespace hone {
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

Status CheckFits(const Subject& subject, int64_t limit_bytes) {
  int64_t bytes = 0;
  for (const v1::Tensor* tensor : TensorsOf(subject.problem())) bytes += SpanBytes(*tensor);
  if (bytes < limit_bytes) return OkStatus();
  return Error(
      Code::kResourceExhausted,
      "its {} MiB are more than tuning.background_memory_share and tuning.memory_limit_mib "
      "allow; record it, and tune it ahead",
      bytes >> 20);
}

// A contest's outcome holds only for the code and the libraries that Hone's kernel came from.
v1::Offer ContestOf(v1::Offer offer, const std::vector<Question>& problems) {
  std::string code = offer.checksum();
  for (const Question& problem : problems) code += "\n" + problem.subject.key().candidates();
  offer.set_checksum(Hash(code));
  return offer;
}

}  // namespace

StatusOr<v1::RouteResponse> Advisor::Route(const v1::RouteRequest& request, const Caller& caller) {
  HONE_RETURN_IF_ERROR(CheckRequest(request));
  std::vector<Question> problems;
  for (const v1::Query& query : request.queries()) {
    HONE_ASSIGN_OR_RETURN(Question problem, resolver_.Check(query, caller.user));
    problems.push_back(std::move(problem));
  }
  const v1::Offer offer = ContestOf(request.contest(), problems);
  HONE_ASSIGN_OR_RETURN(const Question contest, resolver_.Check(offer, caller.user));

  if (const Seconds gained(request.gained_seconds());
      gained > Seconds() && caller.user.role >= Role::kTune) {
    resolver_.parts().counters.by_operation.Add(problems.front().subject,
                                                {.gained_seconds = gained.count()});
    resolver_.scheduler().Earn(contest.device.id(), kReinvested * gained);
  }

  v1::RouteResponse response = Advise(request, contest, problems, caller);
  if (response.standing() == v1::STANDING_CONTEST) *response.mutable_contest() = offer;
  // The job's other nodes will ask for the plans as soon as they hear of this.
  if (response.standing() == v1::STANDING_HONE && contest.job.spans_nodes() &&
      !resolver_.jobs().HasDecided(contest.job, contest.subject.key().id())) {
    for (const Question& problem : problems) resolver_.ShareWithJob(problem, request.exact());
  }
  HONE_ASSIGN_OR_RETURN(
      const std::optional<v1::RouteResponse> agreed,
      resolver_.jobs().Route(contest.job, contest.subject.key().id(), request, response));
  return agreed.value_or(Undecided(v1::STANDING_QUEUED, "another rank went on without it"));
}

Status Advisor::MakeRoom(const v1::DeviceSelector& selector) {
  const Machinery& machinery = resolver_.parts().machinery;
  HONE_ASSIGN_OR_RETURN(const v1::Device* device, machinery.devices.Select(selector));
  resolver_.scheduler().Vacate(device->id(), kRoomLasts);
  machinery.workers.Retire(MeasuringRole(device->id()));
  return OkStatus();
}

v1::RouteResponse Advisor::Advise(const v1::RouteRequest& request, const Question& contest,
                                  const std::vector<Question>& problems, const Caller& caller) {
  const VerdictPtr verdict = resolver_.Exact(contest.subject);
  v1::RouteResponse decision;
  if (verdict) {
    verdict->Touch();
    decision = DecisionOf(verdict->Whole());
    if (decision.standing() == v1::STANDING_RIVAL) return decision;
  }

  std::vector<v1::Answer> answers;
  std::vector<const Question*> untuned;
  for (const Question& problem : problems) {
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
    const Status queued = Queue(request, problems, untuned, caller);
    return queued.ok() ? Undecided(v1::STANDING_QUEUED, "not tuned yet")
                       : Undecided(v1::STANDING_SKIPPED, MessageOf(queued));
  }

  if (!verdict) {
    if (resolver_.MayMeasure(contest).ok())
      return Undecided(v1::STANDING_CONTEST, "it is tuned, and about to be timed beside Hone's");
    decision = DecisionWithoutContest(answers);
  }
  for (const v1::Answer& answer : answers)
    decision.set_revision(std::max(decision.revision(), answer.revision()));
  return decision;
}

StatusOr<v1::Answer> Advisor::Tuned(const Question& problem, bool exact) const {
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, resolver_.Known(problem));
  if (exact && !answer.measured_on().empty()) return absl::NotFoundError("it has no verdict");
  return answer;
}

// Fails with the reason why no tune is to come.
Status Advisor::Queue(const v1::RouteRequest& request, const std::vector<Question>& problems,
                      const std::vector<const Question*>& untuned, const Caller& caller) {
  HONE_RETURN_IF_ERROR(resolver_.MayMeasure(*untuned.front()));
  const v1::Device& device = problems.front().device;
  const Machinery& machinery = resolver_.parts().machinery;
  for (const Question* problem : untuned)
    HONE_RETURN_IF_ERROR(
        CheckFits(problem->subject, machinery.devices.BackgroundBytes(device.id())));
  const std::optional<v1::Ceilings> ceilings = machinery.devices.CeilingsOf(device.id());
  if (!ceilings) {
    const auto survey = [&](const std::string&, Flight&, const Scheduler::Checkpoint&) {
      HONE_RETURN_IF_ERROR(machinery.devices.CheckTunable(device.id()));
      return SurveyDevice(device, machinery);
    };
    return Leave({.key = "survey " + device.id(),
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

  Stake stake{request.time_us(), 0, request.calls_per_second()};
  for (const Question& problem : problems)
    stake.limit_us += LimitUs(problem.subject.cost(), *ceilings, v1::TIMING_MODE_COLD);
  const bool pays = stake.payback() * kPaybackWithin.count() >= 1;
  for (const Question* problem : untuned) {
    Scheduler::Task task = resolver_.TaskFor(*problem, caller, request.exact(),
                                             {.time = {}, .evaluations = stake.candidates()});
    task.payback = stake.payback();
    if (!pays) resolver_.scheduler().Withdraw(task, !request.exact());
    if (pays) HONE_RETURN_IF_ERROR(Leave(std::move(task), !request.exact()));
  }
  if (pays) return OkStatus();
  if (!stake.near_limit())
    return absl::FailedPreconditionError("a tune would cost more than it gains in 15 minutes");
  return Error(Code::kFailedPrecondition, "it is near the hardware's limit of {:.1f} us already",
               stake.limit_us);
}

// Callers keep asking, so a task that has failed is not queued again for a while.
Status Advisor::Leave(Scheduler::Task task, bool any_in_bucket) {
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
  return resolver_.scheduler().Leave(std::move(task), any_in_bucket,
                                     Scheduler::Urgency::kBackground);
}

}  // namespace hone
