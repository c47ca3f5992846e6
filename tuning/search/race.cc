#include "tuning/search/race.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

// Two rivals go first in turns. What that place gains or costs would otherwise pass for noise.
void RemoveAlternation(std::vector<double>& ratios) {
  std::vector<double> swings;
  for (size_t i = 1; i < ratios.size(); i += 2) swings.push_back((ratios[i] - ratios[i - 1]) / 2);
  if (swings.size() < 3) return;
  std::ranges::sort(swings);
  const double swing = std::midpoint(swings[(swings.size() - 1) / 2], swings[swings.size() / 2]);
  for (size_t i = 0; i < ratios.size(); ++i) ratios[i] += i % 2 == 0 ? swing : -swing;
}

}  // namespace

// Yuen's test: the trimmed mean, with an error from the winsorised variance.
Gap GapOf(const v1::Trial& trial, const v1::Trial& other) {
  const std::vector<double> ours = ScoresOf(trial);
  const std::vector<double> theirs = ScoresOf(other);
  const auto count = static_cast<int>(std::min(ours.size(), theirs.size()));
  std::vector<double> ratios(count);
  for (int i = 0; i < count; ++i) ratios[i] = std::log((ours[i] + 1e-6) / (theirs[i] + 1e-6));
  RemoveAlternation(ratios);
  std::ranges::sort(ratios);
  const int cut = count / 6;
  const double kept = count - 2 * cut;
  const double value = std::reduce(ratios.begin() + cut, ratios.end() - cut) / kept;
  if (kept < 4) return {value, INFINITY};

  double squares = 0;
  for (const double ratio : ratios)
    squares += std::pow(std::clamp(ratio, ratios[cut], ratios[count - 1 - cut]) - value, 2);
  const double freedom = kept - 2;
  const double student =
      2.576 * (1 + 1.9 / freedom + 4.9 / (freedom * freedom));  // Its 99.5% point.
  return {value, student * std::sqrt(squares / (kept * freedom))};
}

Race::Race(const std::vector<v1::Strategy>& entrants) {
  for (const v1::Strategy& strategy : entrants)
    *runners_.emplace_back().mutable_strategy() = strategy;
}

void Race::Add(std::span<const v1::Trial> trials) {
  const auto drop_from = [&](std::vector<v1::Trial>::iterator first) {
    dropped_.insert(dropped_.begin(), first, runners_.end());
    runners_.erase(first, runners_.end());
  };
  for (size_t i = 0; i < trials.size(); ++i) {
    v1::Trial& runner = runners_[i];
    runner.MergeFrom(trials[i]);  // Appends the samples, and keeps any mark.
    if (trials[i].has_failure()) runner = trials[i];
  }
  drop_from(std::ranges::stable_partition(runners_, std::not_fn(&v1::Trial::has_failure)).begin());
  if (runners_.empty()) return;

  samples_ = runners_.front().samples_us_size();
  const v1::Trial yardstick = std::ranges::min(runners_, {}, MedianScore);
  std::ranges::stable_sort(runners_, {},
                           [&](const v1::Trial& runner) { return GapOf(runner, yardstick).value; });
  const v1::Trial leader = runners_.front();
  drop_from(std::ranges::stable_partition(runners_, [&](const v1::Trial& runner) {
              const Gap gap = GapOf(runner, leader);
              return gap.value <= std::max(gap.error, kTie) ||
                     MedianScore(runner) <= MedianScore(leader);
            }).begin());
}

std::vector<v1::Trial> Race::Results() const {
  std::vector<v1::Trial> results = runners_;
  for (const v1::Trial& loser : dropped_) {
    results.push_back(loser);
    if (loser.has_failure() || runners_.empty()) continue;
    v1::Trial beside = runners_.front();
    beside.mutable_samples_us()->Truncate(
        std::min(beside.samples_us_size(), loser.samples_us_size()));
    beside.mutable_samples_joules()->Truncate(
        std::min(beside.samples_joules_size(), loser.samples_joules_size()));
    results.back() = AtPace(loser, PaceOf(runners_.front(), beside));
  }
  return results;
}

const v1::Trial* Race::Runner(const std::string& strategy) const {
  const auto found = std::ranges::find(
      runners_, strategy, [](const v1::Trial& runner) { return StrategyText(runner.strategy()); });
  return found == runners_.end() ? nullptr : &*found;
}

bool Race::settled() const {
  return runners_.size() < 2 ||
         (samples_ > 0 && std::ranges::all_of(
                              runners_,
                              [&](const v1::Trial& runner) {
                                const Gap gap = GapOf(runner, runners_.front());
                                return std::abs(gap.value) + gap.error < 2 * kTie;
                              }));
}

}  // namespace hone
