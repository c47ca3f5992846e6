#include "tuning/live/contest.h"

#include <algorithm>

namespace hone {
namespace {

constexpr double kNoSlower = 1.01;
constexpr double kExpectedNoSlower = 1.03;

v1::RouteResponse Decision(bool for_hone) {
  v1::RouteResponse decision;
  decision.set_standing(for_hone ? v1::STANDING_HONE : v1::STANDING_RIVAL);
  if (!for_hone) decision.set_reason("Hone's is no faster");
  return decision;
}

}  // namespace

v1::RouteResponse DecisionOf(const v1::Verdict& verdict) {
  const auto& ranking = verdict.ranking();
  const auto ours = std::ranges::find(
      ranking, kHoneName, [](const v1::Ranked& ranked) { return ranked.strategy().name(); });
  if (ours == ranking.end()) return Decision(false);
  const bool ties = ours->tied() && !verdict.has_pin() &&
                    ours->time_us() <= kNoSlower * verdict.default_time_us();
  v1::RouteResponse decision = Decision(ours == ranking.begin() || ties);
  decision.set_hone_us(ours->time_us());
  decision.set_rival_us(verdict.default_time_us());
  return decision;
}

bool MatchesDefault(const v1::Answer& answer) {
  if (answer.default_estimated_us() > 0)
    return answer.estimated_us() <= kExpectedNoSlower * answer.default_estimated_us();
  return answer.default_time_us() == 0 || answer.time_us() <= kNoSlower * answer.default_time_us();
}

v1::RouteResponse DecisionWithoutContest(std::span<const v1::Answer> answers) {
  return Decision(std::ranges::all_of(answers, MatchesDefault));
}

}  // namespace hone
