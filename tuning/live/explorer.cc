#include "tuning/live/explorer.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr int kMostSamples = 12;
constexpr double kFirstFavour = 0.98;     // Live times are noisier than a tune's.
constexpr double kReigningFavour = 0.85;  // A busy machine slows all strategies, but not at once.
constexpr int kFailuresToGo = 2;          // The first may be the fault of that call's data.
constexpr double kFreeLooks = 3;  // In times of the best: enough for a first call that ran cold.
constexpr double kLookShare = 0.001;  // Of the time spent so far. It pays for further second looks.
constexpr double kShortestTurnUs = 15000;  // Asking for a turn takes a few percent of this.

}  // namespace

Explorer::Explorer(std::vector<v1::Strategy> strategies, size_t first, bool reigns)
    : best_(first), next_(first) {
  for (v1::Strategy& strategy : strategies) arms_.push_back({std::move(strategy)});
  arms_.at(first).favour = reigns ? kReigningFavour : kFirstFavour;
}

Explorer::Turn Explorer::Ask() {
  for (const bool untried : {true, false}) {
    for (size_t step = 0; step < arms_.size(); ++step) {
      const size_t strategy = (next_ + step) % arms_.size();
      const Arm& arm = arms_[strategy];
      if (arm.samples_us.empty() != untried || Lacking(strategy) == 0) continue;
      next_ = strategy + 1;
      const double enough = untried ? 1 : std::ceil(kShortestTurnUs / arm.time_us);
      return {strategy, static_cast<int>(std::min<double>(Lacking(strategy), enough))};
    }
  }
  const std::optional<size_t> doubted = SecondLook();
  if (!doubted) return {best_, 0};
  second_looks_us_ += arms_[*doubted].time_us - arms_[best_].time_us;
  return {*doubted, 1};
}

void Explorer::Tell(size_t strategy, std::span<const double> samples_us, int64_t calls,
                    int64_t failures) {
  Arm& arm = arms_.at(strategy);
  // The winner's later times are not comparable with its rivals' earlier ones.
  if (strategy != best_ || !settled()) {
    for (const double sample : samples_us) {
      if (arm.samples_us.size() < kMostSamples) arm.samples_us.push_back(sample);
    }
    std::ranges::sort(arm.samples_us);
  }
  arm.failures += failures;
  arm.failures_in_a_row = failures + (failures == calls ? arm.failures_in_a_row : 0);
  if (arm.failures_in_a_row >= kFailuresToGo) arm.samples_us.clear();
  arm.time_us = arm.samples_us.empty() ? 0 : arm.samples_us[(arm.samples_us.size() - 1) / 2];
  spent_us_ += arm.time_us * static_cast<double>(calls);
  for (size_t other = 0; other < arms_.size(); ++other) {
    const double score = arms_[other].Score();
    const double leading = arms_[best_].Score();
    if (score > 0 && (leading == 0 || score < leading)) best_ = other;
  }
}

bool Explorer::settled() const {
  for (size_t strategy = 0; strategy < arms_.size(); ++strategy) {
    if (Lacking(strategy) > 0) return false;
  }
  return true;
}

std::vector<v1::Trial> Explorer::Trials() const {
  std::vector<const Arm*> order;
  for (const Arm& arm : arms_) {
    if (arm.time_us > 0 || arm.failures > 0) order.push_back(&arm);
  }
  std::ranges::stable_sort(order, {}, [&](const Arm* arm) {
    return std::tuple(arm != &arms_[best_], arm->time_us == 0, arm->time_us);
  });
  std::vector<v1::Trial> trials;
  for (const Arm* arm : order) {
    v1::Trial& trial = trials.emplace_back();
    *trial.mutable_strategy() = arm->strategy;
    trial.set_stage(arm->samples_us.size() > 2 ? v1::STAGE_RACE : v1::STAGE_SCREEN);
    trial.mutable_samples_us()->Assign(arm->samples_us.begin(), arm->samples_us.end());
    if (arm->time_us > 0) continue;
    trial.mutable_failure()->set_kind(v1::FAILURE_KIND_ERROR);
    trial.mutable_failure()->set_cause("each of its calls failed");
  }
  return trials;
}

// While all have failed, the fault is likely the caller's, so all stay in.
int Explorer::Lacking(size_t strategy) const {
  const Arm& arm = arms_[strategy];
  if (arm.samples_us.empty())
    return arm.failures < kFailuresToGo || arms_[best_].samples_us.empty() ? 1 : 0;
  int deserved = strategy == best_ ? 2 : Deserved(arm);
  for (const Arm& rival : arms_) {
    if (strategy == best_ && &rival != &arm && rival.time_us > 0)
      deserved = std::max(deserved, Deserved(rival));
  }
  if (arm.failures >= kMostSamples) return 0;
  return std::max(deserved - static_cast<int>(arm.samples_us.size()), 0);
}

// How many calls it gets: more, the nearer it is to the best. It is judged by its fastest call,
// since one busy spell can slow all the calls of a turn.
int Explorer::Deserved(const Arm& arm) const {
  const double ratio = arm.favour * arm.samples_us.front() / arms_[best_].time_us;
  if (ratio < 1.1) return kMostSamples;
  if (ratio < 1.3) return 5;
  return ratio < 2 ? 2 : 1;
}

std::optional<size_t> Explorer::SecondLook() const {
  std::optional<size_t> nearest;
  for (size_t strategy = 0; strategy < arms_.size(); ++strategy) {
    const Arm& arm = arms_[strategy];
    if (strategy != best_ && arm.samples_us.size() == 1 && arm.failures < kFailuresToGo &&
        (!nearest || arm.time_us < arms_[*nearest].time_us))
      nearest = strategy;
  }
  const double best_us = arms_[best_].time_us;
  const double allowed = kFreeLooks * best_us + kLookShare * spent_us_ - second_looks_us_;
  return nearest && arms_[*nearest].time_us - best_us <= allowed ? nearest : std::nullopt;
}

}  // namespace hone
