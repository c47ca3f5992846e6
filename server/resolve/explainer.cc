#include "server/resolve/explainer.h"

#include <algorithm>

#include "tuning/family/offer.h"

namespace hone::server {

StatusOr<std::string> Explainer::KeyOf(const v1::Selection& selection, const User& user) const {
  if (!selection.key().empty()) return selection.key();
  const StatusOr<CheckedQuery> query = checker_.Check(selection.query(), user);
  if (query.ok()) {
    const storage::VerdictPtr verdict = finder_.Exact(query->instance);
    return verdict ? verdict->id() : query->key();
  }
  if (const storage::VerdictPtr choice = FindChoice(selection.query().problem(), user))
    return choice->id();
  return query.status();
}

StatusOr<v1::ExplainResponse> Explainer::Explain(const v1::Query& sent, const User& user) const {
  const StatusOr<CheckedQuery> query = checker_.Check(sent, user);
  const storage::VerdictPtr choice = query.ok() ? nullptr : FindChoice(sent.problem(), user);
  if (!choice) HONE_RETURN_IF_ERROR(query.status());
  const storage::VerdictPtr stored = choice ? choice : finder_.Exact(query->instance);
  const std::vector<v1::Trial> trials = store_.Trials(stored ? stored->id() : query->key());
  v1::ExplainResponse response;
  response.mutable_trials()->Assign(trials.begin(), trials.end());
  if (choice) {
    const v1::Verdict& verdict = *response.mutable_verdict() = choice->Whole();
    response.set_label(verdict.label());
    *response.mutable_default_strategy() = verdict.default_strategy();
    return response;
  }

  const ProblemInstance& instance = query->instance;
  response.set_label(instance.label());
  if (const auto first = instance.BestGuess([](const auto&...) { return true; }))
    *response.mutable_default_strategy() = *first;
  if (stored) {
    *response.mutable_verdict() = stored->Whole();
  } else if (instance.empty()) {
    response.set_why_missed("an empty problem needs no tune");
  } else {
    response.set_why_missed(trials.empty() ? catalog_.WhyMissed(instance, query->level)
                                           : "every candidate failed, or its tune has not ended");
  }
  return response;
}

// Of the user's client-measured verdicts that have the problem's name and attributes: a pinned one,
// else the latest.
storage::VerdictPtr Explainer::FindChoice(const v1::Problem& problem, const User& user) const {
  std::string latest;
  std::pair<bool, int64_t> best(false, -1);
  store_.ForEachHead([&](const v1::Verdict& head) {
    const std::pair<bool, int64_t> rank(head.has_pin(), head.created_unix_seconds());
    if (head.key().measured_by() != kMeasuredByClient || head.key().owner() != user.name ||
        head.key().problem().operation() != problem.operation() || rank <= best)
      return;
    const storage::VerdictPtr verdict = store_.Peek(head.key().id()).verdict;
    if (!verdict) return;
    const auto attributes = verdict->Whole().key().problem().attributes();
    const auto has = [&](const auto& wanted) {
      return attributes.contains(wanted.first) && attributes.at(wanted.first) == wanted.second;
    };
    if (!std::ranges::all_of(problem.attributes(), has)) return;
    latest = verdict->id();
    best = rank;
  });
  return latest.empty() ? nullptr : store_.Latest(latest);
}

}  // namespace hone::server
