#include "tuning/verdict/verdict.h"

#include <algorithm>
#include <cmath>

#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

constexpr int64_t kLastSecond = 99'999'999'999;
constexpr int kLastGeneration = 999'999'999;
constexpr size_t kGenerationAndLevel = 10;  // The first characters of a precedence.

}  // namespace

std::string Precedence(const v1::Verdict& verdict) {
  return fmt::format("{:09}{}{:011}{}", verdict.origin().generation(),
                     static_cast<int>(verdict.level()),
                     kLastSecond - verdict.created_unix_seconds(), verdict.origin().fingerprint());
}

bool Supersedes(const std::string& precedence, const v1::Verdict& verdict) {
  const size_t counted = IsMarked(verdict) ? kGenerationAndLevel : std::string::npos;
  return !verdict.has_pin() && precedence > Precedence(verdict).substr(0, counted);
}

StatusOr<v1::Verdict> Pinned(v1::Verdict verdict, const std::string& strategy,
                             const std::string& by) {
  verdict = Unpinned(std::move(verdict));
  auto& ranking = *verdict.mutable_ranking();
  const auto text = [](const v1::Ranked& ranked) { return StrategyText(ranked.strategy()); };
  auto chosen = strategy.empty() ? ranking.begin() : std::ranges::find(ranking, strategy, text);
  if (chosen == ranking.end()) {
    chosen = std::ranges::find(ranking, strategy,
                               [](const v1::Ranked& ranked) { return ranked.strategy().name(); });
  }
  if (chosen == ranking.end()) {
    std::string choices;
    for (const v1::Ranked& ranked : ranking) choices += "\n  " + text(ranked);
    return BadInput("{}: '{:.200}' is not among its ranked strategies:{}", verdict.label(),
                    strategy, choices);
  }
  verdict.mutable_pin()->set_by(by);
  verdict.mutable_pin()->set_place(static_cast<int>(chosen - ranking.begin()));
  std::rotate(ranking.begin(), chosen, chosen + 1);
  return verdict;
}

v1::Verdict Unpinned(v1::Verdict verdict) {
  const auto first = verdict.mutable_ranking()->begin();
  std::rotate(first, first + 1, first + 1 + verdict.pin().place());
  verdict.clear_pin();
  return verdict;
}

Status PinRefused(const v1::Verdict& verdict, const Status& why) {
  return Error(
      Code::kFailedPrecondition,
      "{}: it is pinned to {}, which this caller cannot use ({}); pin another, or unpin it",
      verdict.label(), StrategyText(verdict.ranking(0).strategy()), MessageOf(why));
}

void Cite(const v1::Verdict& verdict, const v1::Ranked& chosen, v1::Answer& answer) {
  answer.set_time_us(chosen.time_us());
  answer.set_joules(chosen.joules());
  answer.set_default_time_us(verdict.default_time_us());
  answer.set_tune_seconds(verdict.tune_seconds());
  answer.set_proxy(verdict.proxy());
  answer.set_revision(verdict.revision());
  answer.set_incomplete(verdict.incomplete());
  answer.set_provisional(verdict.provisional());
  answer.set_constrained(verdict.constrained());
}

Status CheckVerdict(const v1::Verdict& verdict) {
  const v1::Key& key = verdict.key();
  for (const v1::Tensor* tensor : TensorsOf(key.problem())) {
    if (tensor->shape_size() != tensor->strides_size() || !Canonical(*tensor).ok())
      return BadInput("a verdict has an impossible tensor");
  }
  if (!v1::DeviceKind_IsValid(key.environment().kind()) ||
      !v1::Objective_IsValid(key.objective()) || !v1::TimingMode_IsValid(key.timing_mode()) ||
      key.id() != IdOf(key))
    return BadInput("a verdict's key does not match its id");
  const auto within = [](int64_t value, int64_t last) { return value >= 0 && value <= last; };
  const auto is_timed = [](const v1::Ranked& ranked) {
    return std::isfinite(ranked.time_us()) && ranked.time_us() >= 0;
  };
  const std::string& fingerprint = verdict.origin().fingerprint();
  if (!within(verdict.pin().place(), verdict.ranking_size() - 1) ||
      !std::ranges::all_of(verdict.ranking(), is_timed) || !v1::Level_IsValid(verdict.level()) ||
      !std::ranges::all_of(verdict.sizes(),
                           [&](int64_t size) { return within(size, INT64_MAX); }) ||
      !within(verdict.origin().generation(), kLastGeneration) ||
      !within(verdict.created_unix_seconds(), kLastSecond) || fingerprint.size() != 8 ||
      fingerprint.find_first_not_of("0123456789abcdef") != std::string::npos)
    return BadInput("the verdict for {} has an impossible value", key.id());
  return OkStatus();
}

}  // namespace hone
