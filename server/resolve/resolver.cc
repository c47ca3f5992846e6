#include "server/resolve/resolver.h"

#include <algorithm>
#include <cmath>

#include "server/resolve/answer.h"
#include "server/resolve/devices.h"
#include "tuning/loop.h"

namespace hone {

StatusOr<Question> Resolver::Check(const v1::Query& query) const {
  if (!v1::Level_IsValid(query.level()))
    return BadInput("the level {} is unknown", static_cast<int>(query.level()));
  if (query.constraints().max_workspace_bytes() < 0)
    return BadInput("max_workspace_bytes is negative");
  HONE_ASSIGN_OR_RETURN(const v1::Device* device, SelectDevice(parts_.devices, query.device()));
  HONE_ASSIGN_OR_RETURN(Subject subject,
                        parts_.registry.Find(query.problem(), device->environment()));
  return Question{.subject = std::move(subject),
                  .device = device->id(),
                  .constraints = query.constraints(),
                  .level = query.level() == v1::LEVEL_UNSPECIFIED ? parts_.level : query.level()};
}

StatusOr<v1::Answer> Resolver::Tune(const v1::TuneRequest& request, const Caller& caller) {
  HONE_ASSIGN_OR_RETURN(const Question question, Check(request.query()));
  if (std::isnan(request.budget_seconds()) || request.budget_seconds() < 0) {
    return BadInput("the budget is {} seconds", request.budget_seconds());
  }
  if (question.subject.empty()) return Answer(question, v1::SOURCE_DEFAULT);
  const auto satisfied = [&] {
    const std::optional<StoredVerdict> stored =
        parts_.store.FindVerdict(question.subject.key().id());
    return stored && Satisfies(*stored->verdict, question.level);
  };
  if (!request.force() && satisfied()) {
    ++parts_.counters.hits;
    return Answer(question, v1::SOURCE_CACHE);
  }

  ++parts_.counters.misses;
  Order order{
      .question = question, .requested_by = caller.name(), .budget = {}, .force = request.force()};
  if (request.budget_seconds() > 0) order.budget = Seconds(request.budget_seconds());
  // Another caller's tune may be of a lower level, or be cut short; then ours follows it.
  while (true) {
    HONE_ASSIGN_OR_RETURN(const Scheduler::Ticket ticket, Schedule(order));
    HONE_RETURN_IF_ERROR(ticket.flight->Follow(caller));
    if (ticket.began || order.budget || satisfied()) return Answer(question, v1::SOURCE_TUNED);
  }
}

StatusOr<v1::Answer> Resolver::Resolve(const Question& question, v1::OnMiss on_miss,
                                       const Caller& caller) {
  if (!v1::OnMiss_IsValid(on_miss)) return BadInput("on_miss is unknown");
  if (question.subject.empty()) return Answer(question, v1::SOURCE_DEFAULT);
  if (parts_.store.FindVerdict(question.subject.key().id())) {
    ++parts_.counters.hits;
    return Answer(question, v1::SOURCE_CACHE);
  }

  ++parts_.counters.misses;
  if (on_miss == v1::ON_MISS_FAIL) {
    return Error(Code::kNotFound, "{}: no answer is stored for {}; tune it first",
                 question.subject.label(), question.subject.environment().model());
  }
  HONE_ASSIGN_OR_RETURN(
      const Scheduler::Ticket ticket,
      Schedule({.question = question, .requested_by = caller.name(), .budget = {}}));
  if (on_miss == v1::ON_MISS_BACKGROUND) return Answer(question, v1::SOURCE_DEFAULT);
  HONE_RETURN_IF_ERROR(ticket.flight->Follow(caller));
  return Answer(question, v1::SOURCE_TUNED);
}

StatusOr<v1::ExplainResponse> Resolver::Explain(const v1::Query& query) {
  HONE_ASSIGN_OR_RETURN(const Question question, Check(query));
  const Subject& subject = question.subject;
  const std::optional<StoredVerdict> stored = parts_.store.FindVerdict(subject.key().id());
  const std::vector<v1::Trial> trials = parts_.store.Trials(subject.key().id());
  if (!stored && trials.empty()) {
    return Error(Code::kNotFound, "{}: nothing has been measured on {}; {}", subject.label(),
                 subject.environment().model(),
                 subject.empty() ? "an empty problem needs no tune" : "tune it first");
  }
  v1::ExplainResponse response;
  response.set_label(subject.label());
  if (stored) *response.mutable_verdict() = *stored->verdict;
  response.mutable_trials()->Assign(trials.begin(), trials.end());
  if (const auto space = subject.Space(); !space.empty())
    *response.mutable_default_strategy() = space.front();
  return response;
}

StatusOr<Scheduler::Ticket> Resolver::Schedule(const Order& order) {
  return scheduler_.Join(order.question.subject.key().id(), order.question.device,
                         [this, order](Flight& flight) { return Measure(order, flight); });
}

Status Resolver::Measure(const Order& order, Flight& flight) const {
  if (parts_.machinery.stopping.IsSet()) return Stopping();
  const Subject& subject = order.question.subject;
  const std::string& key = subject.key().id();
  // The key's last flight may have landed between the caller's miss and its joining.
  const std::optional<StoredVerdict> stored = parts_.store.FindVerdict(key);
  if (!order.force && stored && Satisfies(*stored->verdict, order.question.level))
    return OkStatus();

  ++parts_.counters.tunes;
  Tuner tuner(subject.Space(), order.question.level, order.budget);
  if (!order.force) {
    std::vector<v1::Trial> earlier = parts_.store.Trials(key);
    // Memory that was short then may be free now.
    std::erase_if(earlier, [](const v1::Trial& trial) {
      return trial.failure().kind() == v1::FAILURE_KIND_MEMORY;
    });
    tuner.Tell(earlier, {});
  }
  WorkerMeasurer measurer(subject, order.question.device, parts_.machinery);
  StatusOr<v1::Verdict> verdict = RunTune(tuner, measurer, [&](const v1::Progress& progress) {
    parts_.store.AddTrials(key, std::vector(progress.trials().begin(), progress.trials().end()));
    parts_.counters.trials += progress.trials_size();
    parts_.log.Round(subject.label(), progress);
    flight.Publish(progress);
  });
  if (verdict.status() == Stopping()) return verdict.status();
  if (!verdict.ok()) {
    parts_.log.Failed(subject.label(), verdict.status());
    return Within(subject.label(), verdict.status());
  }

  *verdict->mutable_key() = subject.key();
  verdict->set_label(subject.label());
  verdict->set_requested_by(order.requested_by);
  verdict->set_created_unix_seconds(time(nullptr));
  parts_.log.Tuned(*parts_.store.AddVerdict(*std::move(verdict)).verdict);
  return OkStatus();
}

StatusOr<v1::Answer> Resolver::Answer(const Question& question, v1::Source source) const {
  const Subject& subject = question.subject;
  const std::optional<StoredVerdict> stored = parts_.store.FindVerdict(subject.key().id());
  v1::Answer answer;
  if (source == v1::SOURCE_DEFAULT || !stored) {
    HONE_ASSIGN_OR_RETURN(answer, DefaultAnswer(subject, question.constraints));
  } else {
    HONE_ASSIGN_OR_RETURN(answer,
                          AnswerFromVerdict(subject, *stored->verdict, question.constraints));
    answer.set_source(source);
    answer.set_saved(stored->unsaved_reason.empty());
    answer.set_unsaved_reason(stored->unsaved_reason);
  }
  HONE_RETURN_IF_ERROR(parts_.machinery.modules.Complete(*answer.mutable_plan(),
                                                         {subject.code(), subject.environment()}));
  return answer;
}

}  // namespace hone
