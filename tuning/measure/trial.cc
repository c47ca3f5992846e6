#include "tuning/measure/trial.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tuning/problem/names.h"

namespace hone {
namespace {

v1::FailureKind KindOf(const Status& status) {
  switch (status.code()) {
    case Code::kUnimplemented: return v1::FAILURE_KIND_INELIGIBLE;
    case Code::kUnknown: return v1::FAILURE_KIND_COMPILE;
    case Code::kInternal: return v1::FAILURE_KIND_CRASH;
    case Code::kDeadlineExceeded: return v1::FAILURE_KIND_TIMEOUT;
    case Code::kDataLoss: return v1::FAILURE_KIND_WRONG;
    case Code::kResourceExhausted: return v1::FAILURE_KIND_MEMORY;
    case Code::kOutOfRange: return v1::FAILURE_KIND_ERROR;
    default: return v1::FAILURE_KIND_UNSPECIFIED;
  }
}

double Quantile(const auto& values, double share) {
  std::vector<double> samples(values.begin(), values.end());
  std::ranges::sort(samples);
  const double place = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   place - std::floor(place));
}

}  // namespace

v1::Strategy MakeStrategy(v1::StrategyKind kind, const std::string& name,
                          std::initializer_list<std::pair<const char*, int64_t>> parameters) {
  v1::Strategy strategy;
  strategy.set_kind(kind);
  strategy.set_name(name);
  for (const auto& [key, value] : parameters) (*strategy.mutable_parameters())[key] = value;
  return strategy;
}

int64_t ParameterOf(const v1::Strategy& strategy, const std::string& name) {
  const auto found = strategy.parameters().find(name);
  return found == strategy.parameters().end() ? 0 : found->second;
}

bool BlamesCandidate(const Status& status) {
  return KindOf(status) != v1::FAILURE_KIND_UNSPECIFIED;
}

v1::Failure FailureOf(const Status& status) {
  v1::Failure failure;
  failure.set_kind(KindOf(status));
  failure.set_cause(MessageOf(status));
  return failure;
}

double MedianUs(const v1::Trial& trial) { return Quantile(trial.samples_us(), 0.5); }

double SpreadUs(const v1::Trial& trial) {
  return (Quantile(trial.samples_us(), 0.75) - Quantile(trial.samples_us(), 0.25)) / 2;
}

double MedianJoules(const v1::Trial& trial) {
  return trial.samples_joules().empty() ? 0 : Quantile(trial.samples_joules(), 0.5);
}

std::vector<double> ScoresOf(const v1::Trial& trial) {
  std::vector<double> scores(trial.samples_us().begin(), trial.samples_us().end());
  for (int i = 0; i < std::min(trial.samples_joules_size(), trial.samples_us_size()); ++i) {
    const double delay = trial.objective() == v1::OBJECTIVE_ENERGY_DELAY ? scores[i] : 1;
    scores[i] = trial.samples_joules(i) * 1e6 * delay;
  }
  return scores;
}

double MedianScore(const v1::Trial& trial) { return Quantile(ScoresOf(trial), 0.5); }

Pace PaceOf(const v1::Trial& now, const v1::Trial& before) {
  const auto ratio = [](double a, double b) { return a > 0 && b > 0 ? a / b : 1; };
  return {ratio(MedianUs(now), MedianUs(before)), ratio(MedianJoules(now), MedianJoules(before))};
}

v1::Trial AtPace(v1::Trial trial, Pace pace) {
  for (double& time_us : *trial.mutable_samples_us()) time_us *= pace.time;
  for (double& joules : *trial.mutable_samples_joules()) joules *= pace.energy;
  return trial;
}

std::string OutcomeText(const v1::Trial& trial) {
  if (!trial.has_failure()) return fmt::format("{:.2f} us", MedianUs(trial));
  return fmt::format("{}: {}", NameOf(trial.failure().kind()), trial.failure().cause());
}

}  // namespace hone
