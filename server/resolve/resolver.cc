#include "server/resolve/resolver.h"

#include <cmath>

namespace hone::server {
namespace {

constexpr int kMaxHints = 256;

StatusOr<TuneOptions> OptionsOf(const v1::TuneRequest& request, v1::Level level) {
  if (std::isnan(request.budget_seconds()) || request.budget_seconds() < 0 ||
      request.budget_evaluations() < 0)
    return BadInput("a budget is negative");
  if (!v1::Search_IsValid(request.search())) return BadInput("the search is unknown");
  TuneOptions options{.level = request.search() == v1::SEARCH_EXHAUSTIVE ? v1::LEVEL_FULL : level,
                      .search = request.search()};
  if (request.hints_size() > kMaxHints) return BadInput("there can be {} hints", kMaxHints);
  options.hints.assign(request.hints().begin(), request.hints().end());
  if (request.budget_seconds() > 0) options.budget.time = Seconds(request.budget_seconds());
  if (request.budget_evaluations() > 0) options.budget.evaluations = request.budget_evaluations();
  return options;
}

}  // namespace

StatusOr<v1::Answer> Resolver::Tune(const v1::TuneRequest& request, const Caller& caller) {
  HONE_ASSIGN_OR_RETURN(CheckedQuery query, parts_.checker.Check(request.query(), caller.user));
  HONE_ASSIGN_OR_RETURN(const TuneOptions options, OptionsOf(request, query.level));
  query.level = options.level;
  if (query.instance.empty()) return Answer(query, Resolution::Default());

  // Read first, so that any later verdict counts as new.
  const storage::VerdictPtr before = parts_.finder.Exact(query.instance);
  if (request.force()) HONE_RETURN_IF_ERROR(MayMeasureAgain(query, before));
  const bool known = !request.force() && parts_.finder.Suffices(query);
  parts_.builder.Count(query, known);
  if (!known) {
    HONE_RETURN_IF_ERROR(MayMeasure(query));
    HONE_RETURN_IF_ERROR(dispatcher_.TuneKey(query, options, request.force(), before, caller));
  }

  // Another caller's verdict may be on its way to the disk.
  if (const auto stored = parts_.store.FindVerdict(query.key());
      stored && !stored->unsaved_reason.empty() && parts_.store.Problem().empty())
    parts_.store.Flush();
  const Resolution latest{parts_.finder.Exact(query.instance),
                          known ? v1::SOURCE_CACHE : v1::SOURCE_TUNED};
  HONE_ASSIGN_OR_RETURN(const Resolution held, parts_.jobs.Hold(query.job, query.key(), latest));
  const bool held_is_exact = held.source == v1::SOURCE_CACHE && held.verdict != latest.verdict;
  const Resolution& resolution = held_is_exact && !request.force() ? held : latest;
  HONE_RETURN_IF_ERROR(parts_.borrowed.CheckInherited(query, resolution, caller));
  return Answer(query, resolution);
}

StatusOr<v1::Answer> Resolver::Resolve(const CheckedQuery& query, v1::OnMiss on_miss,
                                       const Caller& caller) {
  if (!v1::OnMiss_IsValid(on_miss)) return BadInput("on_miss is unknown");
  const ProblemInstance& instance = query.instance;
  if (instance.empty()) return Answer(query, Resolution::Default());

  const bool hurried = on_miss == v1::ON_MISS_BACKGROUND || on_miss == v1::ON_MISS_PREDICT;
  std::optional<Resolution> found = parts_.jobs.Held(query.job, query.key());
  if (!found) found = parts_.finder.Find(query);
  if (!found && !hurried) found = parts_.jobs.FindOnOtherNodes(query);
  if (!found && !hurried) found = parts_.finder.FindInFleet(query);
  parts_.builder.Count(query, found.has_value());
  if (found) return CheckAndAnswer(query, *found, on_miss, caller);

  if (on_miss == v1::ON_MISS_FAIL) {
    return Error(Code::kNotFound, "{}: no answer is stored for {}; tune it first", instance.label(),
                 instance.environment().model());
  }
  if (on_miss == v1::ON_MISS_PREDICT) return Answer(query, parts_.finder.Guess(query));
  const Status allowed = MayMeasure(query);
  if (!hurried) return allowed.ok() ? TuneAndAnswer(query, caller) : allowed;
  // With a full queue the guess still serves, and a later request queues the tune.
  if (allowed.ok()) dispatcher_.TuneBucketLater(query, caller).IgnoreError();
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, HoldAndAnswer(query, parts_.finder.Guess(query)));
  answer.set_skipped_reason(MessageOf(allowed));
  return answer;
}

// A tune that finds no memory, or no place in the queue, leaves the caller with the default.
StatusOr<v1::Answer> Resolver::TuneAndAnswer(const CheckedQuery& query, const Caller& caller) {
  const StatusOr<Resolution> tuned = dispatcher_.TuneBucket(query, caller);
  if (tuned.ok()) return CheckAndAnswer(query, *tuned, v1::ON_MISS_WAIT, caller);
  if (!absl::IsResourceExhausted(tuned.status())) return tuned.status();
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, HoldAndAnswer(query, Resolution::Default()));
  answer.set_constrained(true);
  answer.set_skipped_reason(MessageOf(tuned.status()));
  return answer;
}

StatusOr<v1::Answer> Resolver::CheckAndAnswer(const CheckedQuery& query,
                                              const Resolution& resolution, v1::OnMiss on_miss,
                                              const Caller& caller) {
  HONE_ASSIGN_OR_RETURN(const Resolution held,
                        parts_.jobs.Hold(query.job, query.key(), resolution));
  HONE_RETURN_IF_ERROR(parts_.borrowed.CheckInherited(query, held, caller));
  HONE_ASSIGN_OR_RETURN(const std::optional<std::string> why_not,
                        parts_.borrowed.WhyNotAtTheseSizes(query, held, on_miss, caller));
  if (!why_not) return Answer(query, held);
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, Answer(query, Resolution::Default()));
  answer.set_skipped_reason(*why_not);
  return answer;
}

StatusOr<v1::Answer> Resolver::HoldAndAnswer(const CheckedQuery& query,
                                             const Resolution& resolution) {
  HONE_ASSIGN_OR_RETURN(const Resolution held,
                        parts_.jobs.Hold(query.job, query.key(), resolution));
  return Answer(query, held);
}

StatusOr<v1::Answer> Resolver::Answer(const CheckedQuery& query, const Resolution& resolution) {
  StatusOr<v1::Answer> answer = parts_.builder.Build(query, resolution);
  // A verdict that was disturbed before the daemon started is found here.
  if (answer.ok() && answer->provisional() && resolution.source == v1::SOURCE_CACHE &&
      !query.frozen() && WorthRetuning(resolution.verdict->Head()))
    dispatcher_.RetuneIfProvisional(query.instance, query.asked, query.device);
  return answer;
}

}  // namespace hone::server
