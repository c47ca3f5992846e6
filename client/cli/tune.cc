// The commands about a problem's verdict: tune, lookup and explain.
#include <absl/strings/str_split.h>

#include <algorithm>
#include <deque>
#include <future>

#include "client/cli/explanation.h"
#include "client/cli/progress_bar.h"
#include "client/cli/queries.h"
#include "client/formats/hints.h"
#include "client/formats/text_file.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/select.h"

namespace hone::cli {
namespace {

constexpr size_t kLeadingTrials = 5;

constexpr size_t kHints = 8;

StatusOr<v1::TuneRequest> RequestFor(const Invocation& invocation) {
  v1::TuneRequest request;
  request.set_budget_evaluations(invocation.evaluations);
  if (!invocation.search.empty()) {
    const StatusOr<v1::Search> search = ParseName<v1::Search>(invocation.search);
    if (!search.ok()) return Within("--search", search.status());
    request.set_search(*search);
  }
  if (invocation.budget.empty()) return request;
  const StatusOr<Seconds> budget = ParseDuration(invocation.budget);
  if (!budget.ok()) return Within("--budget", budget.status());
  request.set_budget_seconds(budget->count());
  return request;
}

StatusOr<Ranking> RankingIn(const std::string& path) {
  if (path.empty()) return Ranking();
  HONE_ASSIGN_OR_RETURN(std::string content, ReadInput(path));
  StatusOr<Ranking> ranking = ParseRanking(std::move(content));
  if (!ranking.ok()) return Within(path, ranking.status());
  return ranking;
}

StatusOr<std::vector<v1::Strategy>> HintsOf(const Ranking& ranking, const Asked& asked,
                                            const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(asked.query));
  if (!asked.file) return HintsNamed(explained.default_strategy().name(), ranking, kHints);
  // The label has every size, also those that come from arrays and samples.
  v1::Problem sized;
  for (const absl::string_view word : absl::StrSplit(explained.label(), ' ')) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(word, absl::MaxSplits('=', 1));
    if (!pair.second.empty()) sized.mutable_attributes()->insert({pair.first, pair.second});
  }
  HONE_ASSIGN_OR_RETURN(const Blueprint blueprint, Blueprint::Parse(asked.file->definition));
  return HintsFor(blueprint, sized, ranking, kHints);
}

// Why a tune has tried none of its hints. Empty if it has.
std::string WhyUntried(const v1::TuneRequest& request, const v1::Answer& answer,
                       const v1::ExplainResponse& explained) {
  if (request.hints().empty())
    return "none has the kernel's parameters and values, and meets its conditions";
  for (const v1::Trial& trial : explained.trials()) {
    if (std::ranges::count(request.hints(), StrategyText(trial.strategy()), StrategyText) > 0)
      return "";
  }
  if (answer.source() != v1::SOURCE_TUNED) return "a verdict is stored already; add --force";
  return answer.incomplete() ? "the budget ran out" : "its fastest are not among the candidates";
}

// How many more cards could tune beside the one that tunes this.
size_t OtherCards(const v1::Query& query, const Connection& daemon) {
  if (query.device().kind() == v1::DEVICE_KIND_CPU || NamesCard(query.device())) return 0;
  return std::max(daemon.ListDevices().value_or(v1::ListDevicesResponse()).preferred_size(), 1) - 1;
}

}  // namespace

Status Tune(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(const v1::TuneRequest flags, RequestFor(invocation));
  HONE_ASSIGN_OR_RETURN(const Ranking ranking, RankingIn(invocation.start_from));
  const auto tune =
      [&](const Asked& asked,
          const std::function<void(const v1::Progress&)>& show) -> StatusOr<v1::Answer> {
    v1::TuneRequest request = asked.file && flags.ByteSizeLong() == 0 ? asked.file->wishes : flags;
    *request.mutable_query() = asked.query;
    request.set_force(invocation.force);
    if (invocation.start_from.empty()) return daemon.Tune(request, show);

    HONE_ASSIGN_OR_RETURN(const std::vector<v1::Strategy> hints, HintsOf(ranking, asked, daemon));
    request.mutable_hints()->Assign(hints.begin(), hints.end());
    HONE_ASSIGN_OR_RETURN(v1::Answer answer, daemon.Tune(request, show));
    HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(asked.query));
    if (const std::string why = WhyUntried(request, answer, explained); !why.empty())
      fmt::print(stderr, "hone: {}: no configuration of {} was tried: {}\n",
                 Harmless(explained.label()), invocation.start_from, why);
    return answer;
  };
  ProgressBar bar;
  std::optional<size_t> other_cards;
  std::deque<std::future<StatusOr<v1::Answer>>> begun;  // The next problems', on those cards.
  return ForEachProblem(invocation, daemon, [&](const Asked& asked, const Position& position) {
    const v1::Query& query = asked.query;
    if (!other_cards) other_cards = position.later.empty() ? 0 : OtherCards(query, daemon);
    std::future<StatusOr<v1::Answer>> ahead;
    if (!begun.empty()) {
      ahead = std::move(begun.front());
      begun.pop_front();
    }
    while (begun.size() < std::min(2 * *other_cards, position.later.size()))
      begun.push_back(std::async(std::launch::async, tune, position.later[begun.size()], nullptr));
    bar.Begin(position);
    const StatusOr<v1::Answer> answer =
        ahead.valid() ? ahead.get()
                      : tune(asked, [&](const v1::Progress& progress) { bar.Show(progress); });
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
  return ForEachProblem(invocation, daemon, [&](const Asked& asked, const Position&) {
    v1::ResolveRequest request;
    *request.mutable_query() = asked.query;
    request.set_on_miss(*on_miss);
    HONE_ASSIGN_OR_RETURN(const v1::Answer answer, daemon.Resolve(request));
    PrintAnswer(answer, invocation.json);
    return OkStatus();
  });
}

Status Explain(const Invocation& invocation, const Connection& daemon) {
  return ForEachProblem(invocation, daemon, [&](const Asked& asked, const Position&) {
    HONE_ASSIGN_OR_RETURN(const v1::ExplainResponse explained, daemon.Explain(asked.query));
    if (invocation.json) {
      PrintJson(ExplanationJson(explained));
    } else if (explained.has_verdict() || !explained.trials().empty()) {
      PrintExplanation(explained);
    }
    return RequireVerdict(explained);
  });
}

}  // namespace hone::cli
