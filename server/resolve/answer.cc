#include "server/resolve/answer.h"

#include "tuning/plan.h"
#include "tuning/text.h"

namespace hone {
namespace {

template <typename Ranking>
StatusOr<v1::Answer> FirstUsable(const Subject& subject, const Ranking& ranking,
                                 const v1::Constraints& constraints) {
  std::string refusal;
  for (const v1::Ranked& ranked : ranking) {
    StatusOr<v1::Plan> plan = subject.Plan(ranked.strategy());
    const Status usable = plan.ok() ? CheckConstraints(*plan, constraints) : plan.status();
    if (!usable.ok()) {
      if (refusal.empty())
        refusal = fmt::format(" ({}: {})", StrategyText(ranked.strategy()), MessageOf(usable));
      continue;
    }
    v1::Answer answer;
    *answer.mutable_problem() = subject.problem();
    *answer.mutable_strategy() = ranked.strategy();
    *answer.mutable_plan() = *std::move(plan);
    answer.set_label(subject.label());
    answer.set_time_us(ranked.time_us());
    answer.set_key(subject.key().id());
    answer.set_device(subject.environment().model());
    return answer;
  }
  return Error(Code::kFailedPrecondition, "{}: no strategy meets the caller's constraints{}",
               subject.label(), refusal);
}

}  // namespace

StatusOr<v1::Answer> AnswerFromVerdict(const Subject& subject, const v1::Verdict& verdict,
                                       const v1::Constraints& constraints) {
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, FirstUsable(subject, verdict.ranking(), constraints));
  answer.set_default_time_us(verdict.default_time_us());
  answer.set_revision(verdict.revision());
  answer.set_incomplete(verdict.incomplete());
  return answer;
}

StatusOr<v1::Answer> DefaultAnswer(const Subject& subject, const v1::Constraints& constraints) {
  std::vector<v1::Ranked> guesses;
  for (v1::Strategy& strategy : subject.Space())
    *guesses.emplace_back().mutable_strategy() = std::move(strategy);
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, FirstUsable(subject, guesses, constraints));
  answer.set_source(v1::SOURCE_DEFAULT);
  return answer;
}

bool Satisfies(const v1::Verdict& verdict, v1::Level level) {
  return !verdict.incomplete() && verdict.level() >= level;
}

}  // namespace hone
