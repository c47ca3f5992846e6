#include "server/resolve/answer.h"

#include <algorithm>
#include <cmath>

#include "tuning/family/plan.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/verdict.h"

namespace hone {
namespace {

// Where a strategy cannot serve its bucket and the next takes more than so many times as long, the
// problem is better off with a tune of its own.
constexpr double kSlowestStandIn = 1.5;

v1::Answer AnswerOf(const Subject& subject, const v1::Strategy& strategy, v1::Plan plan) {
  v1::Answer answer;
  *answer.mutable_problem() = subject.problem();
  *answer.mutable_strategy() = strategy;
  *answer.mutable_plan() = std::move(plan);
  for (v1::Scalar& scalar : *answer.mutable_plan()->mutable_scalars()) {
    if (subject.scalars().contains(scalar.name()))
      scalar.set_value(subject.scalars().at(scalar.name()));
  }
  answer.set_label(subject.label());
  answer.set_key(subject.key().id());
  answer.set_device(subject.environment().model());
  return answer;
}

Status NoneUsable(const Subject& subject, const std::string& refusal) {
  return Error(Code::kFailedPrecondition, "{}: no strategy meets the caller's constraints{}",
               subject.label(), refusal);
}

}  // namespace

StatusOr<v1::Answer> AnswerFromVerdict(const Subject& subject, const v1::Verdict& verdict,
                                       const v1::Constraints& constraints) {
  const bool exact = verdict.key().id() == subject.key().id();
  std::string refusal;
  double slowest_us = INFINITY;
  for (const v1::Ranked& ranked : verdict.ranking()) {
    if (ranked.time_us() > slowest_us) break;
    StatusOr<v1::Plan> plan = subject.Plan(ranked.strategy());
    Status usable = plan.ok() ? CheckConstraints(*plan, constraints) : plan.status();
    if (usable.ok() && !exact && !CarriesOver(*plan) &&
        UnderDriverOf(verdict.key(), subject.key()).id() != subject.key().id()) {
      usable = Ineligible("it was chosen for other sizes");
      slowest_us = std::min(slowest_us, kSlowestStandIn * ranked.time_us());
    }
    if (!usable.ok()) {
      if (exact && verdict.has_pin()) return PinRefused(verdict, usable);
      if (refusal.empty())
        refusal = fmt::format(" ({}: {})", StrategyText(ranked.strategy()), MessageOf(usable));
      continue;
    }
    v1::Answer answer = AnswerOf(subject, ranked.strategy(), *std::move(plan));
    Cite(verdict, ranked, answer);
    if (!exact) answer.set_measured_on(verdict.label());
    return answer;
  }
  return NoneUsable(subject, refusal);
}

StatusOr<v1::Answer> AnswerFromRecord(const Subject& subject, const Record& record,
                                      const v1::Verdict& head, const v1::Constraints& constraints) {
  StatusOr<v1::Answer> answer = AnswerFromVerdict(subject, head, constraints);
  if (!answer.ok()) answer = AnswerFromVerdict(subject, record.Whole(), constraints);
  return answer;
}

StatusOr<v1::Answer> AnswerFromBasis(const Subject& subject, const Basis& basis,
                                     const v1::Verdict& head, const v1::Constraints& constraints) {
  const Record& record = *basis.verdict;
  if (!basis.exact() || record.id() == subject.key().id())
    return AnswerFromRecord(subject, record, head, constraints);
  const v1::Strategy& winner = head.ranking(0).strategy();
  if (const StatusOr<v1::Plan> plan = subject.Plan(winner); !plan.ok())
    return Disinherited(subject, record, winner, MessageOf(plan.status()));
  v1::Verdict verdict = record.Whole();
  *verdict.mutable_key() = subject.key();
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, AnswerFromVerdict(subject, verdict, constraints));
  answer.set_key(record.id());  // Clients watch it, and administrators unpin it, by that.
  return answer;
}

Status Disinherited(const Subject& subject, const Record& verdict, const v1::Strategy& strategy,
                    std::string_view why) {
  return Error(
      Code::kFailedPrecondition,
      "{}: {} was {} before an upgrade, and cannot be served now ({}); {}", subject.label(),
      StrategyText(strategy), verdict.pinned() ? "pinned" : "chosen", why,
      verdict.pinned() ? "unpin it, and tune again" : "tune it in a daemon that is not frozen");
}

v1::Answer Refitted(v1::Answer answer, const Subject& subject, const Record& record,
                    const v1::Constraints& constraints) {
  constexpr double kClearlyFaster = 0.95;
  if (subject.family()->MakeEstimator(subject.problem(),
                                      subject.environment())(answer.strategy()) <= 0)
    return answer;
  v1::Verdict verdict = record.Whole();
  const std::vector<Prediction> fits = Refit(subject, Witness(subject, verdict));
  const auto expected_us = [&](const v1::Strategy& strategy) {
    const auto fit = std::ranges::find(fits, StrategyText(strategy), [](const Prediction& each) {
      return StrategyText(*each.strategy);
    });
    return fit == fits.end() ? INFINITY : fit->estimated_us;
  };
  const double chosen_us = expected_us(answer.strategy());
  if (std::isinf(chosen_us)) return answer;
  answer.set_estimated_us(chosen_us);

  const auto ranking = std::exchange(*verdict.mutable_ranking(), {});
  for (const Prediction& fit : fits) {
    if (verdict.has_pin() || fit.estimated_us > kClearlyFaster * chosen_us) break;
    *verdict.add_ranking() = *std::ranges::find(
        ranking, StrategyText(*fit.strategy),
        [](const v1::Ranked& ranked) { return StrategyText(ranked.strategy()); });
  }
  if (StatusOr<v1::Answer> better = AnswerFromVerdict(subject, verdict, constraints); better.ok()) {
    answer = *std::move(better);
    answer.set_estimated_us(expected_us(answer.strategy()));
  }
  answer.set_default_estimated_us(ScaledUs(subject, verdict.roofline(), verdict.default_time_us()));
  return answer;
}

StatusOr<v1::Answer> PredictedAnswer(const Subject& subject, const Prediction& prediction,
                                     const v1::Constraints& constraints) {
  HONE_ASSIGN_OR_RETURN(v1::Plan plan, subject.Plan(*prediction.strategy));
  HONE_RETURN_IF_ERROR(CheckConstraints(plan, constraints));
  if (!CarriesOver(plan)) return Ineligible("it was chosen for other sizes");
  v1::Answer answer = AnswerOf(subject, *prediction.strategy, std::move(plan));
  answer.set_source(v1::SOURCE_PREDICTED);
  answer.set_predicted_by(prediction.by);
  answer.set_estimated_us(prediction.estimated_us);
  return answer;
}

StatusOr<v1::Answer> DefaultAnswer(const Subject& subject, const v1::Constraints& constraints,
                                   const std::function<bool(const v1::Strategy&)>& admits) {
  const std::optional<v1::Strategy> strategy =
      subject.BestGuess([&](const v1::Strategy& guess, const v1::Plan& plan) {
        return (!admits || admits(guess)) && CheckConstraints(plan, constraints).ok();
      });
  if (!strategy) return NoneUsable(subject, "");
  HONE_ASSIGN_OR_RETURN(v1::Plan plan, subject.Plan(*strategy));
  v1::Answer answer = AnswerOf(subject, *strategy, std::move(plan));
  answer.set_source(v1::SOURCE_DEFAULT);
  return answer;
}

}  // namespace hone
