#include "tuning/search/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>

#include "tuning/measure/trial.h"

namespace hone {
namespace {

constexpr size_t kModelledOpening = 24;  // About one wave of a large machine's compilers.
constexpr size_t kBlindOpening = 4;

// An observation costs time and memory for every point, and this many have found what a model can.
constexpr size_t kMaxModelled = 512;

// Standard deviations above the mean at which a strategy is judged, in turns. With a cost model
// there is less that is unknown, and every stray guess costs a compile.
constexpr std::array<float, 3> kBlindOptimism = {2, 3, 4};
constexpr std::array<float, 3> kModelledOptimism = {0, 1, 2};

constexpr double kWorthACompile = 0.03;   // An expected gain, as a share of the best speed.
constexpr float kRoundnessBonus = 0.35F;  // In standard deviations, for each power of two.

}  // namespace

Search::Search(Space space, v1::Search method, std::span<const v1::Strategy> hints, uint64_t seed)
    : space_(std::move(space)),
      method_(method == v1::SEARCH_UNSPECIFIED ? v1::SEARCH_GUIDED : method),
      random_(seed),
      modelled_(space_.modelled()) {
  const auto open_with = [&](size_t point) {
    if (point < space_.size() && std::ranges::count(opening_, point) == 0)
      opening_.push_back(point);
  };
  // The first guess precedes the hints, so that the shortest search tries one that is not the
  // default's kind.
  const size_t guesses = modelled_ && method_ == v1::SEARCH_GUIDED ? kModelledOpening : 1;
  for (size_t point = 0; point < std::min<size_t>(guesses, 2); ++point) open_with(point);
  for (const v1::Strategy& hint : hints) open_with(space_.Admit(hint).value_or(SIZE_MAX));
  for (size_t point = 2; point < guesses; ++point) open_with(point);
  // With no model, one name says nothing of another, and a few strategies are best compiled at
  // once.
  for (int64_t point = 0, names = 0; !modelled_ && std::cmp_less(point, space_.size()); ++point) {
    const bool new_name = space_.names()[point] == names;
    if (new_name) ++names;
    if (method_ == v1::SEARCH_GUIDED && (new_name || space_.size() <= kModelledOpening))
      open_with(point);
  }

  tried_.resize(space_.size());
  if (method_ == v1::SEARCH_GUIDED) return;
  order_.resize(space_.size());
  std::iota(order_.rbegin(), order_.rend(), 0);
  if (method_ == v1::SEARCH_RANDOM) std::ranges::shuffle(order_, random_);
}

std::vector<v1::Strategy> Search::Propose(size_t count, const Ready& ready, bool patient) {
  count = std::min(count, untried());
  if (method_ == v1::SEARCH_GUIDED && count > opening_.size() && order_.empty()) Learn();
  std::vector<v1::Strategy> proposals;
  while (proposals.size() < count) {
    std::optional<size_t> point = Next(ready);
    if (!point && patient) point = Next({});
    if (!point) break;
    Take(*point);
    proposals.push_back(space_[*point]);
  }
  return proposals;
}

std::vector<v1::Strategy> Search::Likely(size_t count) const {
  std::vector<size_t> points(opening_.begin(), opening_.end());
  if (!order_.empty()) {
    points.insert(
        points.end(), order_.rbegin(),
        order_.rbegin() + std::min<std::ptrdiff_t>(std::ssize(order_), static_cast<int>(count)));
  } else if (modelled_ || observed_.size() >= kBlindOpening) {
    std::vector<size_t> rest;
    for (size_t point = 0; point < space_.size(); ++point) {
      if (tried_[point] == 0) rest.push_back(point);
    }
    const auto end =
        rest.begin() + std::min<std::ptrdiff_t>(std::ssize(rest), static_cast<int>(count));
    if (surrogate_) {
      const std::vector<float> promise =
          Promise((modelled_ ? kModelledOptimism : kBlindOptimism)[1]);
      std::ranges::partial_sort(rest, end, std::greater(),
                                [&](size_t point) { return promise[point]; });
    }
    points.insert(points.end(), rest.begin(), end);
  }

  std::vector<v1::Strategy> likely;
  for (const size_t point : points) {
    if (tried_[point] == 0 && likely.size() < count) likely.push_back(space_[point]);
  }
  return likely;
}

bool Search::Observe(const v1::Trial& trial) {
  const size_t known = space_.size();
  const std::optional<size_t> point = space_.Admit(trial.strategy());
  if (!point) return false;
  const double time_us = trial.has_failure() ? INFINITY : MedianScore(trial);
  if (space_.sampled() && method_ == v1::SEARCH_GUIDED && order_.empty() &&
      std::ranges::all_of(observed_, [&](const auto& other) { return time_us < other.second; })) {
    space_.AddNeighbours(*point);
  }
  if (space_.size() > known) {
    surrogate_.reset();
    tried_.resize(space_.size());
  }
  if (tried_[*point] == 0) Take(*point);
  observed_.emplace_back(*point, time_us);
  return true;
}

void Search::Take(size_t point) {
  tried_[point] = 1;
  ++tried_count_;
  std::erase(opening_, point);
  if (surrogate_ && order_.empty()) surrogate_->LookAt(point);
}

std::optional<size_t> Search::Next(const Ready& ready) {
  if (!opening_.empty()) return opening_.front();
  if (!order_.empty()) {
    while (tried_[order_.back()] != 0) order_.pop_back();
    return order_.back();
  }
  if (tried_count_ < kBlindOpening && !modelled_) return FarPoint();
  const std::vector<float> promise =
      Promise((modelled_ ? kModelledOptimism : kBlindOptimism)[tried_count_ % 3]);
  if (modelled_ && ready) return WorthTheWait(promise, ready);
  return std::ranges::max_element(promise) - promise.begin();
}

// A compile takes as long as a hundred trials.
std::optional<size_t> Search::WorthTheWait(std::vector<float> promise, const Ready& ready) const {
  float best = -INFINITY;
  for (const size_t point : std::views::keys(observed_)) best = std::max(best, means_[point]);
  best += static_cast<float>(kWorthACompile / spread_);
  const auto most_promising = [&] { return std::ranges::max_element(promise) - promise.begin(); };
  for (size_t left = std::min(untried(), kMaxModelled); left > 0; --left) {
    const size_t point = most_promising();
    if (means_[point] > best || ready(space_[point])) return point;
    promise[point] = -INFINITY;
  }
  return std::nullopt;
}

// The least known of a few at random. The very least known would be a corner of the space.
size_t Search::FarPoint() {
  const std::vector<float>& variances = surrogate_->variances();
  size_t farthest = std::ranges::find(tried_, 0) - tried_.begin();
  float variance = -1;
  for (int draw = 0; draw < 20; ++draw) {
    const size_t point = random_() % space_.size();
    if (tried_[point] != 0 || variances[point] <= variance) continue;
    farthest = point;
    variance = variances[point];
  }
  return farthest;
}

void Search::Learn() {
  if (!surrogate_) {
    surrogate_ = std::make_unique<Surrogate>(space_.size(), FeaturesOf(space_));
    roundness_ = modelled_ ? std::vector<float>(space_.size()) : Roundness(space_);
    guessed_.clear();
    for (const double cost : space_.costs())
      guessed_.push_back(cost > 0 ? static_cast<float>(1 / cost) : 0);
    const float best = std::ranges::max(guessed_);
    for (float& speed : guessed_) speed = speed > 0 ? speed / best : 0.5F;
    fit_at_ = 0;
  }

  if (observed_.size() >= fit_at_) {
    // Only a resumed tune can have more than the model takes.
    std::ranges::sort(observed_, {}, &std::pair<size_t, double>::second);
    const auto fastest = std::views::keys(observed_) | std::views::take(kMaxModelled);
    std::vector<size_t> points;
    std::ranges::copy(fastest, std::back_inserter(points));
    surrogate_->Fit(points, Surprises(points));
    fit_at_ = std::max<size_t>(observed_.size() * 7 / 5, 8);
  }
  means_ = surrogate_->Means(Surprises(surrogate_->looked_at()));
  for (size_t point = 0; point < means_.size(); ++point) {
    means_[point] +=
        guessed_[point] / static_cast<float>(spread_) + kRoundnessBonus * roundness_[point];
  }

  if (observed_.size() < kMaxModelled) return;
  order_.resize(space_.size());
  std::iota(order_.begin(), order_.end(), 0);
  const std::vector<float> promise = Promise(1);
  std::ranges::sort(order_, {}, [&](size_t point) { return promise[point]; });
}

// How much faster than guessed each point was, in standard deviations. Speed, unlike time, spreads
// out the fast strategies and bunches up the slow ones, and a failure has a natural value: zero.
std::vector<double> Search::Surprises(std::span<const size_t> points) {
  const std::map<size_t, double> times_us(observed_.begin(), observed_.end());
  double best_us = 1e300;
  for (const double time_us : std::views::values(times_us)) best_us = std::min(best_us, time_us);

  std::vector<double> surprises;
  double sum = 0;
  double squares = 0;
  for (const size_t point : points) {
    const auto timed = times_us.find(point);  // One that is only proposed is as guessed.
    const double surprise = surprises.emplace_back(
        timed == times_us.end() ? 0 : best_us / timed->second - guessed_[point]);
    sum += surprise;
    squares += surprise * surprise;
  }
  const auto count = static_cast<double>(std::max<size_t>(points.size(), 1));
  spread_ = std::sqrt(std::max(squares / count - sum * sum / count / count, 1e-6));
  for (size_t i = 0; i < points.size(); ++i)
    surprises[i] = surprises[i] / spread_ - kRoundnessBonus * roundness_[points[i]];
  return surprises;
}

std::vector<float> Search::Promise(float optimism) const {
  const std::vector<float>& variances = surrogate_->variances();
  std::vector<float> promise(means_.size(), -INFINITY);
  for (size_t point = 0; point < promise.size(); ++point) {
    if (tried_[point] == 0) promise[point] = means_[point] + optimism * std::sqrt(variances[point]);
  }
  return promise;
}

}  // namespace hone
