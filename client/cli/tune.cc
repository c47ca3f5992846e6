// The commands about a problem's verdict: tune, lookup and explain.
#include "client/cli/explanation.h"
#include "client/cli/progress_bar.h"
#include "client/cli/queries.h"
#include "tuning/names.h"

namespace hone::cli {
namespace {

constexpr size_t kLeadingTrials = 5;

StatusOr<v1::TuneRequest> RequestFor(const Invocation& invocation) {
  v1::TuneRequest request;
  request.set_force(invocation.force);
  request.set_budget_evaluations(invocation.evaluations);
  const StatusOr<v1::Search> search = ParseName<v1::Search>(invocation.search);
  if (!search.ok()) return Within("--search", search.status());
  request.set_search(*search);
  if (invocation.budget.empty()) return request;
  const StatusOr<Seconds> budget = ParseDuration(invocation.budget);
  if (!budget.ok()) return Within("--budget", budget.status());
  request.set_budget_seconds(budget->count());
  return request;
}

}  // namespace

Status Tune(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(v1::TuneRequest request, RequestFor(invocation));
  ProgressBar bar;
  return ForEachQuery(invocation, daemon, [&](const v1::Query& query, const Position& position) {
    *request.mutable_query() = query;
    bar.Begin(position);
    const StatusOr<v1::Answer> answer =
        daemon.Tune(request, [&](const v1::Progress& progress) { bar.Show(progress); });
    bar.End();
    HONE_RETURN_IF_ERROR(answer.status());
    PrintAnswer(*answer, invocation.json);
    if (invocation.json || answer->source() != v1::SOURCE_TUNED) return OkStatus();
    HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(query));
    PrintTrials(explained, kLeadingTrials);
    return OkStatus();
  });
}

Status Lookup(const Invocation& invocation, const Connection& daemon) {
  const StatusOr<v1::OnMiss> on_miss = ParseName<v1::OnMiss>(invocation.on_miss);
  if (!on_miss.ok()) return Within("--on-miss", on_miss.status());
  return ForEachQuery(invocation, daemon, [&](const v1::Query& query, const Position&) {
    v1::ResolveRequest request;
    *request.mutable_query() = query;
    request.set_on_miss(*on_miss);
    HONE_ASSIGN_OR_RETURN(const v1::Answer answer, daemon.Resolve(request));
    PrintAnswer(answer, invocation.json);
    return OkStatus();
  });
}

Status Explain(const Invocation& invocation, const Connection& daemon) {
  return ForEachQuery(invocation, daemon, [&](const v1::Query& query, const Position&) {
    HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(query));
    if (invocation.json) {
      PrintJson(ExplanationJson(explained));
    } else if (explained.has_verdict() || !explained.trials().empty()) {
      PrintExplanation(explained);
    }
    return explained.has_verdict() ? OkStatus()
                                   : Error(Code::kNotFound, "{} has no verdict: {}",
                                           explained.label(), explained.why_missed());
  });
}

}  // namespace hone::cli
