#include "server/resolve/answer.h"

#include <algorithm>
#include <cmath>

#include "tuning/family/plan.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/verdict.h"

namespace hone::server {
namespace {

// Where a strategy cannot serve its bucket and the next takes more than so many times as long, the
// problem is better off with a tune of its own.
constexpr double kSlowestStandIn = 1.5;

v1::Answer AnswerOf(const ProblemInstance& instance, const v1::Strategy& strategy, v1::Plan plan) {
  v1::Answer answer;
  *answer.mutable_problem() = instance.problem();
  *answer.mutable_strategy() = strategy;
  *answer.mutable_plan() = std::move(plan);
  for (v1::Scalar& scalar : *answer.mutable_plan()->mutable_scalars()) {
    if (instance.scalars().contains(scalar.name()))
      scalar.set_value(instance.scalars().at(scalar.name()));
  }
  answer.set_label(instance.label());
  answer.set_key(instance.key().id());
  answer.set_device(instance.environment().model());
  return answer;
}

Status NoneUsable(const ProblemInstance& instance, const std::string& refusal) {
  return Error(Code::kFailedPrecondition, "{}: no strategy meets the caller's constraints{}",
               instance.label(), refusal);
}

}  // namespace

StatusOr<v1::Answer> AnswerFromVerdict(const ProblemInstance& instance, const v1::Verdict& verdict,
                                       const v1::Constraints& constraints) {
  const bool exact = verdict.key().id() == instance.key().id();
  std::string refusal;
  double slowest_us = INFINITY;
  for (const v1::Ranked& ranked : verdict.ranking()) {
    if (ranked.time_us() > slowest_us) break;
    StatusOr<v1::Plan> plan = instance.Plan(ranked.strategy());
    Status usable = plan.ok() ? CheckConstraints(*plan, constraints) : plan.status();
    if (usable.ok() && !exact && !CarriesOver(*plan) &&
        UnderDriverOf(verdict.key(), instance.key()).id() != instance.key().id()) {
      usable = Ineligible("it was chosen for other sizes");
      slowest_us = std::min(slowest_us, kSlowestStandIn * ranked.time_us());
    }
    if (!usable.ok()) {
      if (exact && verdict.has_pin()) return PinRefused(verdict, usable);
      if (refusal.empty())
        refusal = fmt::format(" ({}: {})", StrategyText(ranked.strategy()), MessageOf(usable));
      continue;
    }
    v1::Answer answer = AnswerOf(instance, ranked.strategy(), *std::move(plan));
    Cite(verdict, ranked, answer);
    if (!exact) answer.set_measured_on(verdict.label());
    return answer;
  }
  return NoneUsable(instance, refusal);
}

StatusOr<v1::Answer> AnswerFromRecord(const ProblemInstance& instance,
                                      const storage::Record& record, const v1::Verdict& head,
                                      const v1::Constraints& constraints) {
  StatusOr<v1::Answer> answer = AnswerFromVerdict(instance, head, constraints);
  if (!answer.ok()) answer = AnswerFromVerdict(instance, record.Whole(), constraints);
  return answer;
}

StatusOr<v1::Answer> AnswerFromResolution(const ProblemInstance& instance,
                                          const Resolution& resolution, const v1::Verdict& head,
                                          const v1::Constraints& constraints) {
  const storage::Record& record = *resolution.verdict;
  if (!resolution.exact() || record.id() == instance.key().id())
    return AnswerFromRecord(instance, record, head, constraints);
  const v1::Strategy& winner = head.ranking(0).strategy();
  if (const StatusOr<v1::Plan> plan = instance.Plan(winner); !plan.ok())
    return InheritedRefused(instance, record, winner, MessageOf(plan.status()));
  v1::Verdict verdict = record.Whole();
  *verdict.mutable_key() = instance.key();
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, AnswerFromVerdict(instance, verdict, constraints));
  answer.set_key(record.id());  // Clients watch it, and administrators unpin it, by that.
  return answer;
}

Status InheritedRefused(const ProblemInstance& instance, const storage::Record& verdict,
                        const v1::Strategy& strategy, std::string_view why) {
  return Error(
      Code::kFailedPrecondition,
      "{}: {} was {} before an upgrade, and cannot be served now ({}); {}", instance.label(),
      StrategyText(strategy), verdict.pinned() ? "pinned" : "chosen", why,
      verdict.pinned() ? "unpin it, and tune again" : "tune it in a daemon that is not frozen");
}

v1::Answer Refitted(v1::Answer answer, const ProblemInstance& instance,
                    const storage::Record& record, const v1::Constraints& constraints) {
  constexpr double kClearlyFaster = 0.95;  // A finalist must beat the winner's estimate by this.
  if (instance.family()->MakeEstimator(instance.problem(),
                                       instance.environment())(answer.strategy()) <= 0)
    return answer;
  v1::Verdict verdict = record.Whole();
  const std::vector<Prediction> fits = Refit(instance, VerdictSummary(instance, verdict));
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
  if (StatusOr<v1::Answer> better = AnswerFromVerdict(instance, verdict, constraints);
      better.ok()) {
    answer = *std::move(better);
    answer.set_estimated_us(expected_us(answer.strategy()));
  }
  answer.set_default_estimated_us(
      ScaledUs(instance, verdict.roofline(), verdict.default_time_us()));
  return answer;
}

StatusOr<v1::Answer> PredictedAnswer(const ProblemInstance& instance, const Prediction& prediction,
                                     const v1::Constraints& constraints) {
  HONE_ASSIGN_OR_RETURN(v1::Plan plan, instance.Plan(*prediction.strategy));
  HONE_RETURN_IF_ERROR(CheckConstraints(plan, constraints));
  if (!CarriesOver(plan)) return Ineligible("it was chosen for other sizes");
  v1::Answer answer = AnswerOf(instance, *prediction.strategy, std::move(plan));
  answer.set_source(v1::SOURCE_PREDICTED);
  answer.set_predicted_by(prediction.by);
  answer.set_estimated_us(prediction.estimated_us);
  return answer;
}

StatusOr<v1::Answer> DefaultAnswer(const ProblemInstance& instance,
                                   const v1::Constraints& constraints,
                                   const std::function<bool(const v1::Strategy&)>& admits) {
  const std::optional<v1::Strategy> strategy =
      instance.BestGuess([&](const v1::Strategy& guess, const v1::Plan& plan) {
        return (!admits || admits(guess)) && CheckConstraints(plan, constraints).ok();
      });
  if (!strategy) return NoneUsable(instance, "");
  HONE_ASSIGN_OR_RETURN(v1::Plan plan, instance.Plan(*strategy));
  v1::Answer answer = AnswerOf(instance, *strategy, std::move(plan));
  answer.set_source(v1::SOURCE_DEFAULT);
  return answer;
}

}  // namespace hone::server
