// The commands about a problem's verdict: tune, lookup and explain.
#include <algorithm>

#include "client/cli/output.h"
#include "client/cli/progress_bar.h"
#include "client/cli/queries.h"
#include "tuning/names.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone::cli {
namespace {

constexpr size_t kLeadingTrials = 5;

// The winner, then the rest by time, with failures last.
std::vector<v1::Trial> InOrder(const v1::ExplainResponse& explained) {
  const auto& ranking = explained.verdict().ranking();
  std::vector<v1::Trial> trials(explained.trials().begin(), explained.trials().end());
  const std::string winner = ranking.empty() ? "" : StrategyText(ranking[0].strategy());
  std::ranges::stable_sort(trials, {}, [&](const v1::Trial& trial) {
    return std::tuple(StrategyText(trial.strategy()) != winner, trial.has_failure(),
                      trial.has_failure() ? 0 : MedianUs(trial));
  });
  return trials;
}

// The first `count` trials, and the default's.
void PrintTrials(const v1::ExplainResponse& explained, size_t count) {
  Table table = {{"time", "speed", "samples", "strategy"}};
  for (const v1::Trial& trial : InOrder(explained)) {
    std::string strategy = StrategyText(trial.strategy());
    const bool is_default = strategy == StrategyText(explained.default_strategy());
    if (table.size() > count && !is_default) continue;
    if (is_default) strategy += " (default)";
    if (trial.has_failure()) {
      table.push_back({NameOf(trial.failure().kind()), "", "",
                       fmt::format("{}: {}", strategy, trial.failure().cause())});
    } else {
      table.push_back({TimeText(MedianUs(trial)),
                       GainText(explained.verdict().default_time_us(), MedianUs(trial)),
                       std::to_string(trial.samples_us_size()), strategy});
    }
  }
  PrintTable(table, "    ");
}

Json ExplanationJson(const v1::ExplainResponse& explained) {
  Json object = {{"problem", explained.label()},
                 {"strategy", nullptr},
                 {"default", StrategyText(explained.default_strategy())}};
  if (explained.has_verdict()) {
    const v1::Verdict& verdict = explained.verdict();
    const v1::Environment& environment = verdict.key().environment();
    object.update(
        {{"strategy", StrategyText(verdict.ranking(0).strategy())},
         {"time_us", TimeJson(verdict.ranking(0).time_us())},
         {"default_time_us", TimeJson(verdict.default_time_us())},
         {"key", verdict.key().id()},
         {"device", environment.model()},
         {"versions", std::map(environment.versions().begin(), environment.versions().end())},
         {"level", NameOf(verdict.level())},
         {"revision", verdict.revision()},
         {"incomplete", verdict.incomplete()},
         {"tune_s", verdict.tune_seconds()},
         {"requested_by", verdict.requested_by()}});
  }
  Json& trials = object["trials"] = Json::array();
  for (const v1::Trial& trial : InOrder(explained)) {
    Json& entry = trials.emplace_back(Json{{"strategy", StrategyText(trial.strategy())}});
    entry.update(
        trial.has_failure()
            ? Json{{"failure", NameOf(trial.failure().kind())}, {"cause", trial.failure().cause()}}
            : Json{{"time_us", TimeJson(MedianUs(trial))}, {"samples", trial.samples_us_size()}});
  }
  return object;
}

void PrintExplanation(const v1::ExplainResponse& explained) {
  fmt::print("{}\n", explained.label());
  if (explained.has_verdict()) {
    const v1::Verdict& verdict = explained.verdict();
    const v1::Environment& environment = verdict.key().environment();
    PrintTable({{"winner", StrategyText(verdict.ranking(0).strategy())},
                {"device", environment.model() + "," + PairsText(environment.versions())},
                {"search", fmt::format("{}{}, {} candidates in {:.2f} s", NameOf(verdict.level()),
                                       verdict.incomplete() ? " but incomplete" : "",
                                       verdict.trials(), verdict.tune_seconds())},
                {"asked by", verdict.requested_by()},
                {"key", fmt::format("{}, revision {}", verdict.key().id(), verdict.revision())}},
               "  ");
  } else {
    fmt::print("  no verdict: every candidate failed, or the tune has not ended\n");
  }
  PrintTrials(explained, SIZE_MAX);
}

StatusOr<v1::Answer> TuneWithBar(const Connection& daemon, const v1::TuneRequest& request) {
  ProgressBar bar;
  return daemon.Tune(request, [&](const v1::Progress& progress) { bar.Show(progress); });
}

}  // namespace

Status Tune(const Invocation& invocation, const Connection& daemon) {
  v1::TuneRequest request;
  request.set_force(invocation.force);
  if (!invocation.budget.empty()) {
    const StatusOr<Seconds> budget = ParseDuration(invocation.budget);
    if (!budget.ok()) return Within("--budget", budget.status());
    request.set_budget_seconds(budget->count());
  }
  return ForEachQuery(invocation, daemon, [&](const v1::Query& query) {
    *request.mutable_query() = query;
    HONE_ASSIGN_OR_RETURN(const v1::Answer answer, TuneWithBar(daemon, request));
    PrintAnswer(answer, invocation.json);
    if (invocation.json || answer.source() != v1::SOURCE_TUNED) return OkStatus();
    HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(query));
    PrintTrials(explained, kLeadingTrials);
    return OkStatus();
  });
}

Status Lookup(const Invocation& invocation, const Connection& daemon) {
  const StatusOr<v1::OnMiss> on_miss = ParseName<v1::OnMiss>(invocation.on_miss);
  if (!on_miss.ok()) return Within("--on-miss", on_miss.status());
  return ForEachQuery(invocation, daemon, [&](const v1::Query& query) {
    v1::ResolveRequest request;
    *request.mutable_query() = query;
    request.set_on_miss(*on_miss);
    HONE_ASSIGN_OR_RETURN(const v1::Answer answer, daemon.Resolve(request));
    PrintAnswer(answer, invocation.json);
    return OkStatus();
  });
}

Status Explain(const Invocation& invocation, const Connection& daemon) {
  return ForEachQuery(invocation, daemon, [&](const v1::Query& query) {
    HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(query));
    if (invocation.json) {
      PrintJson(ExplanationJson(explained));
    } else {
      PrintExplanation(explained);
    }
    return OkStatus();
  });
}

}  // namespace hone::cli
