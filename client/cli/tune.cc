// The commands about a problem's verdict: tune, lookup and explain.
#include <deque>
#include <future>

#include "client/cli/explanation.h"
#include "client/cli/progress_bar.h"
#include "client/cli/queries.h"
#include "client/formats/recorded_space.h"
#include "client/formats/results.h"
#include "client/formats/text_file.h"
#include "tuning/names.h"
#include "tuning/select.h"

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

StatusOr<std::vector<v1::Strategy>> FastestIn(const std::string& path) {
  if (path.empty()) return std::vector<v1::Strategy>();
  HONE_ASSIGN_OR_RETURN(std::string content, ReadInput(path));
  StatusOr<std::vector<v1::Strategy>> fastest = ParseFastest(std::move(content), kHints);
  if (!fastest.ok()) return Within(path, fastest.status());
  return fastest;
}

// A configuration that names no kernel is taken to be the first one's.
v1::Strategy Named(v1::Strategy hint, const Asked& asked) {
  if (asked.file) hint.set_name(asked.file->definition->kernels(0).name());
  if (hint.words().contains(kNameParameter)) hint.set_name(hint.words().at(kNameParameter));
  hint.mutable_words()->erase(kNameParameter);
  return hint;
}

// How many more cards could tune beside the one that tunes this.
size_t OtherCards(const v1::Query& query, const Connection& daemon) {
  if (query.device().kind() == v1::DEVICE_KIND_CPU || NamesCard(query.device())) return 0;
  return std::max(daemon.ListDevices().value_or(v1::ListDevicesResponse()).preferred_size(), 1) - 1;
}

}  // namespace

Status Tune(const Invocation& invocation, const Connection& daemon) {
  HONE_ASSIGN_OR_RETURN(const v1::TuneRequest flags, RequestFor(invocation));
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Strategy> hints, FastestIn(invocation.start_from));
  const auto tune = [&](const Asked& asked, const std::function<void(const v1::Progress&)>& show) {
    v1::TuneRequest request = asked.file && flags.ByteSizeLong() == 0 ? asked.file->wishes : flags;
    *request.mutable_query() = asked.query;
    request.set_force(invocation.force);
    for (const v1::Strategy& hint : hints) *request.add_hints() = Named(hint, asked);
    return daemon.Tune(request, show);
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
