// The resolver's part for requests that name a key and change nothing.
#include <algorithm>

#include "server/resolve/resolver.h"
#include "tuning/family/offer.h"

namespace hone {

StatusOr<std::string> Resolver::KeyOf(const v1::Selection& selection, const User& user) const {
  if (!selection.key().empty()) return selection.key();
  const StatusOr<Question> question = Check(selection.query(), user);
  if (question.ok()) {
    const VerdictPtr verdict = Exact(question->subject);
    return verdict ? verdict->id() : question->subject.key().id();
  }
  if (const VerdictPtr choice = FindChoice(selection.query().problem(), user)) return choice->id();
  return question.status();
}

StatusOr<v1::ExplainResponse> Resolver::Explain(const v1::Query& query, const User& user) {
  const StatusOr<Question> question = Check(query, user);
  const VerdictPtr choice = question.ok() ? nullptr : FindChoice(query.problem(), user);
  if (!choice) HONE_RETURN_IF_ERROR(question.status());
  const VerdictPtr stored = choice ? choice : Exact(question->subject);
  const std::vector<v1::Trial> trials =
      parts_.store.Trials(stored ? stored->id() : question->subject.key().id());
  v1::ExplainResponse response;
  response.mutable_trials()->Assign(trials.begin(), trials.end());
  if (choice) {
    const v1::Verdict& verdict = *response.mutable_verdict() = choice->Whole();
    response.set_label(verdict.label());
    *response.mutable_default_strategy() = verdict.default_strategy();
    return response;
  }

  const Subject& subject = question->subject;
  response.set_label(subject.label());
  if (const auto first = subject.BestGuess([](const auto&...) { return true; }))
    *response.mutable_default_strategy() = *first;
  if (stored) {
    *response.mutable_verdict() = stored->Whole();
  } else if (subject.empty()) {
    response.set_why_missed("an empty problem needs no tune");
  } else {
    response.set_why_missed(trials.empty() ? catalog_.WhyMissed(subject, question->level)
                                           : "every candidate failed, or its tune has not ended");
  }
  return response;
}

// Of the user's client-measured verdicts that have the problem's name and attributes: a pinned one,
// else the latest.
VerdictPtr Resolver::FindChoice(const v1::Problem& problem, const User& user) const {
  VerdictPtr latest;
  std::pair<bool, int64_t> best(false, -1);
  for (const StoredVerdict& stored : parts_.store.Verdicts()) {
    const v1::Verdict head = stored.verdict->Head();
    const std::pair<bool, int64_t> rank(head.has_pin(), head.created_unix_seconds());
    if (head.key().measured_by() != kMeasuredByClient || head.key().owner() != user.name ||
        head.key().problem().operation() != problem.operation() || rank <= best)
      continue;
    const auto attributes = stored.verdict->Whole().key().problem().attributes();
    const auto has = [&](const auto& wanted) {
      return attributes.contains(wanted.first) && attributes.at(wanted.first) == wanted.second;
    };
    if (!std::ranges::all_of(problem.attributes(), has)) continue;
    latest = stored.verdict;
    best = rank;
  }
  return latest;
}

}  // namespace hone
