#include "tuning/prediction.h"

#include <algorithm>
#include <cmath>

#include "tuning/text.h"

namespace hone {
namespace {

constexpr double kNearSizes = 1.2;
constexpr double kUnrankedLoss = 0.1;  // The least for one that was no finalist, or was not tried.
constexpr double kStartUs = 4;         // The part of a time that does not grow with the sizes.
constexpr double kWorthSplittingUs = 4000;

double LogRatio(int64_t size, int64_t other) {
  return std::abs(std::log(static_cast<double>(std::max<int64_t>(size, 1)) /
                           static_cast<double>(std::max<int64_t>(other, 1))));
}

struct Neighbour {
  Neighbour(const Subject& subject, const v1::Verdict& near) : verdict(&near) {
    double distance = 0.01;
    for (int i = 0; i < near.sizes_size(); ++i) {
      const double apart = LogRatio(near.sizes(i), subject.sizes()[i]);
      distance += apart;
      within_reach = within_reach && apart <= std::log(kNearSizes) + 1e-9;
    }
    weight = 1 / (distance * distance);
    const double winner_us = std::max(near.ranking(0).time_us(), 1e-3);
    for (const v1::Ranked& ranked : near.ranking())
      losses[StrategyText(ranked.strategy())] =
          std::log(std::max(ranked.time_us() / winner_us, 1.0));

    const v1::Roofline& roof = near.roofline();
    const auto floor_us = [&](double operations, double bytes) {
      const auto us = [](double work, double rate) { return rate > 0 ? 1e6 * work / rate : 0; };
      return kStartUs + std::max(us(operations, roof.operations_per_second()),
                                 us(bytes, roof.bytes_per_second()));
    };
    const Cost& cost = subject.cost();
    if (roof.bytes_per_second() > 0 && roof.bytes() > 0) {
      scaled_us = winner_us * floor_us(cost.operations, cost.bytes_read + cost.bytes_written) /
                  floor_us(roof.operations(), roof.bytes());
    }
  }

  double LossOf(const std::string& strategy) const {
    const auto found = losses.find(strategy);
    return found == losses.end() ? kUnrankedLoss : found->second;
  }

  const v1::Verdict* verdict;
  bool within_reach = true;
  double weight = 0;
  std::map<std::string, double>
      losses;            // By strategy: the logarithm of its time over the winner's.
  double scaled_us = 0;  // The winner's time, for the subject's work. Zero if unknown.
};

std::vector<Prediction> ByModel(const std::vector<Neighbour>& neighbours) {
  const auto mean = [&](const auto& value_of) {
    double sum = 0;
    double weights = 0;
    for (const Neighbour& neighbour : neighbours) {
      sum += neighbour.weight * value_of(neighbour);
      weights += neighbour.weight;
    }
    return sum / weights;
  };
  const double best_us = std::exp(mean([](const Neighbour& n) { return std::log(n.scaled_us); }));
  std::map<std::string, std::pair<double, const v1::Strategy*>> scored;
  for (const Neighbour& neighbour : neighbours) {
    for (const v1::Ranked& ranked : neighbour.verdict->ranking()) {
      const std::string text = StrategyText(ranked.strategy());
      const double own = neighbour.LossOf(text);
      const auto loss = [&](const Neighbour& n) {
        return n.LossOf(text) + (n.losses.contains(text) ? 0 : own);
      };
      scored.try_emplace(text, mean(loss), &ranked.strategy());
    }
  }
  std::multimap<double, const v1::Strategy*> by_loss;
  for (const auto& [text, score] : scored) by_loss.insert(score);
  std::vector<Prediction> predictions;
  for (const auto& [loss, strategy] : by_loss)
    predictions.push_back({*strategy, "model", best_us * std::exp(loss)});
  return predictions;
}

}  // namespace

std::vector<Prediction> Predict(const Subject& subject, std::span<const v1::Verdict> nearest) {
  std::vector<Neighbour> neighbours;
  for (const v1::Verdict& verdict : nearest) neighbours.emplace_back(subject, verdict);
  if (neighbours.empty()) return {};
  std::vector<Prediction> predictions = ByModel(neighbours);
  const auto near = std::ranges::find_if(neighbours, &Neighbour::within_reach);
  if (near == neighbours.end()) return predictions;
  auto place = predictions.begin();
  for (const v1::Ranked& ranked : near->verdict->ranking()) {
    const double loss = near->LossOf(StrategyText(ranked.strategy()));
    if (loss > kUnrankedLoss) continue;
    place = 1 + predictions.insert(
                    place, {ranked.strategy(), "neighbour", near->scaled_us * std::exp(loss)});
  }
  return predictions;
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
