#include "tuning/search/prediction.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/hash.h"
#include "tuning/problem/text.h"

namespace hone {
namespace {

constexpr double kNearSizes = 1.2;
constexpr double kUnrankedLoss = 0.1;  // The least for one that was no finalist, or was not tried.
constexpr double kLossPerDistance = 0.12;  // Of a fixed strategy, when the sizes change by e.
constexpr double kStartUs = 4;             // The part of a time that does not grow with the sizes.
constexpr int kMostPredictions = 12;
constexpr double kWorthSplittingUs = 4000;

double LogRatio(int64_t size, int64_t other) {
  return std::abs(std::log(static_cast<double>(std::max<int64_t>(size, 1)) /
                           static_cast<double>(std::max<int64_t>(other, 1))));
}

// A witness, as seen from one problem.
struct Neighbour {
  Neighbour(const ProblemInstance& instance, const VerdictSummary& near) : summary(&near) {
    for (size_t i = 0; i < near.sizes.size(); ++i) {
      const double apart = LogRatio(near.sizes[i], instance.sizes()[i]);
      distance += apart;
      within_reach = within_reach && apart <= std::log(kNearSizes) + 1e-9;
    }
    weight = 1 / std::pow(0.01 + distance, 2);
    scaled_us = ScaledUs(instance, near.roofline, near.winner_us);
  }

  const VerdictSummary* summary;
  double distance = 0;
  bool within_reach = true;
  double weight = 0;
  double scaled_us = 0;  // The winner's time, for the instance's work. Zero if unknown.
};

class Mean {
 public:
  void Add(double weight, double value) {
    sum_ += weight * value;
    weights_ += weight;
  }
  bool empty() const { return weights_ == 0; }
  double value() const { return sum_ / weights_; }

 private:
  double sum_ = 0;
  double weights_ = 0;
};

// A vendor's library picks a kernel for each problem, and so suits far sizes as well as near ones.
bool ChoosesBySize(const v1::Strategy& strategy) {
  return std::ranges::count(kVendorLibraries, strategy.name()) != 0;
}

// The logarithm of a finalist's expected time over the best's. A tile that fits a neighbour's sizes
// can leave much of the device idle at others, which only the family's estimate knows. That errs
// more with distance, and the lowest of many estimates tends to be one that errs low.
double ExpectedLoss(const VerdictSummary::Finalist& finalist, std::span<const Neighbour> neighbours,
                    double estimate_over_best) {
  Mean as_measured;
  Mean as_estimated;
  double nearest = INFINITY;
  for (const Neighbour& neighbour : neighbours) {
    const auto& finalists = neighbour.summary->finalists;
    const auto there = std::ranges::find(finalists, finalist.id, &VerdictSummary::Finalist::id);
    const bool ranked = there != finalists.end();
    as_measured.Add(neighbour.weight, ranked ? there->loss : finalist.loss + kUnrankedLoss);
    if (ranked) nearest = std::min(nearest, neighbour.distance);
    if (ranked && there->scale_us > 0 && estimate_over_best > 0)
      as_estimated.Add(neighbour.weight, std::log(there->scale_us * estimate_over_best));
  }
  return (as_estimated.empty() ? as_measured : as_estimated).value() +
         (ChoosesBySize(*finalist.strategy) ? 0 : kLossPerDistance * nearest);
}

// Zero if unknown.
double BestUs(std::span<const Neighbour> neighbours) {
  Mean best;
  for (const Neighbour& neighbour : neighbours)
    best.Add(neighbour.weight, std::log(neighbour.scaled_us));
  return std::exp(best.value());
}

std::multimap<double, StrategyPtr> ByLoss(std::span<const Neighbour> neighbours,
                                          const Family::Estimator& estimate, double best_us) {
  absl::flat_hash_set<uint64_t> seen;
  std::multimap<double, StrategyPtr> by_loss;
  for (const Neighbour& neighbour : neighbours) {
    for (const VerdictSummary::Finalist& finalist : neighbour.summary->finalists) {
      if (!seen.insert(finalist.id).second) continue;
      const double over_best = best_us > 0 ? estimate(*finalist.strategy) / best_us : 0;
      by_loss.emplace(ExpectedLoss(finalist, neighbours, over_best), finalist.strategy);
    }
  }
  return by_loss;
}

}  // namespace

VerdictSummary::VerdictSummary(const ProblemInstance& instance, const v1::Verdict& verdict)
    : sizes(verdict.sizes().begin(), verdict.sizes().end()),
      winner_us(std::max(verdict.ranking(0).time_us(), 1e-3)),
      roofline(verdict.roofline()) {
  const Family& family = *instance.family();
  const StatusOr<Description> described = family.Describe(verdict.key().problem());
  const Family::Estimator estimate =
      described.ok() ? family.MakeEstimator(described->problem, instance.environment()) : nullptr;
  std::map<std::string, const v1::Ranked*> by_text;
  for (const v1::Ranked& ranked : verdict.ranking())
    by_text[StrategyText(ranked.strategy())] = &ranked;
  for (const auto& [text, ranked] : by_text) {
    const double estimated = estimate ? estimate(ranked->strategy()) : 0;
    finalists.push_back({std::make_shared<v1::Strategy>(ranked->strategy()), Hash64(text),
                         std::log(std::max(ranked->time_us() / winner_us, 1.0)),
                         estimated > 0 ? ranked->time_us() / estimated : 0});
  }
}

std::vector<Prediction> Predict(const ProblemInstance& instance,
                                std::span<const VerdictSummaryPtr> nearest) {
  std::vector<Neighbour> neighbours;
  neighbours.reserve(nearest.size());
  for (const VerdictSummaryPtr& summary : nearest) neighbours.emplace_back(instance, *summary);
  if (neighbours.empty()) return {};
  const Family::Estimator estimate =
      instance.family()->MakeEstimator(instance.problem(), instance.environment());
  std::vector<Prediction> predictions;
  const auto add = [&](std::span<const Neighbour> from, const char* by, double most_loss) {
    const double best_us = BestUs(from);
    const auto by_loss = ByLoss(from, estimate, best_us);
    for (const auto& [loss, strategy] : by_loss | std::views::take(kMostPredictions)) {
      if (loss <= most_loss) predictions.push_back({strategy, by, best_us * std::exp(loss)});
    }
  };
  const auto near = std::ranges::find_if(neighbours, &Neighbour::within_reach);
  if (near != neighbours.end()) add({near, 1}, "neighbour", kUnrankedLoss);
  add(neighbours, "model", INFINITY);
  return predictions;
}

std::vector<Prediction> Refit(const ProblemInstance& instance, const VerdictSummary& summary) {
  const Family::Estimator estimate =
      instance.family()->MakeEstimator(instance.problem(), instance.environment());
  std::vector<Prediction> fits;
  for (const VerdictSummary::Finalist& finalist : summary.finalists) {
    if (const double us = finalist.scale_us * estimate(*finalist.strategy); us > 0)
      fits.push_back({finalist.strategy, "neighbour", us});
  }
  std::ranges::stable_sort(fits, {}, &Prediction::estimated_us);
  return fits;
}

double ScaledUs(const ProblemInstance& instance, const v1::Roofline& roofline, double time_us) {
  if (roofline.bytes_per_second() <= 0 || roofline.bytes() <= 0) return 0;
  const auto floor_us = [&](double operations, double bytes) {
    const auto us = [](double work, double rate) { return rate > 0 ? 1e6 * work / rate : 0; };
    return kStartUs + std::max(us(operations, roofline.operations_per_second()),
                               us(bytes, roofline.bytes_per_second()));
  };
  const Cost& cost = instance.cost();
  return time_us * floor_us(cost.operations, cost.bytes_read + cost.bytes_written) /
         floor_us(roofline.operations(), roofline.bytes());
}

double RoughUs(const Cost& cost, v1::StrategyKind kind, int64_t threads) {
  const double bytes = cost.bytes_read + cost.bytes_written;
  const double vectorised_us = 0.5 + cost.operations / 5e4 + bytes / 8e3;
  switch (kind) {
    case v1::STRATEGY_KIND_SEQUENTIAL: return cost.operations / 8e3 + bytes / 5e3;
    case v1::STRATEGY_KIND_SIMD: return vectorised_us;
    case v1::STRATEGY_KIND_PARALLEL: return 30 + vectorised_us / std::pow(threads, 0.8);
    default: return 200 + cost.operations / 3e7 + bytes / 5e3;
  }
}

v1::StrategyKind KindBySize(const Cost& cost, const v1::Environment& machine, bool splits) {
  const auto rough_us = [&](v1::StrategyKind kind) {
    return RoughUs(cost, kind, machine.processors());
  };
  std::vector kinds = {v1::STRATEGY_KIND_SEQUENTIAL};
  if (!machine.instruction_sets().empty()) kinds.push_back(v1::STRATEGY_KIND_SIMD);
  if (machine.processors() > 1) kinds.push_back(v1::STRATEGY_KIND_PARALLEL);
  const v1::StrategyKind on_cpu = std::ranges::min(kinds, {}, rough_us);
  const double gpu_us = rough_us(v1::STRATEGY_KIND_GPU);
  if (machine.kind() != v1::DEVICE_KIND_MACHINE || rough_us(on_cpu) <= gpu_us) return on_cpu;
  return splits && gpu_us > kWorthSplittingUs && rough_us(on_cpu) < 3 * gpu_us
             ? v1::STRATEGY_KIND_HYBRID
             : v1::STRATEGY_KIND_GPU;
}

}  // namespace hone
