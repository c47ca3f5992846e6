// Guesses for a problem that has not been measured.
#pragma once

#include <span>

#include "tuning/family/registry.h"

namespace hone {

using StrategyPtr = std::shared_ptr<const v1::Strategy>;

struct Prediction {
  StrategyPtr strategy;
  const char* by;  // As Answer.predicted_by.
  double estimated_us = 0;
};

// What a verdict tells about other problems of its instance's form and setting.
struct VerdictSummary {
  struct Finalist {
    StrategyPtr strategy;
    uint64_t id;      // The hash of its text.
    double loss;      // The logarithm of its time over the winner's.
    double scale_us;  // Its time over the family's estimate. Zero if there is none.
  };

  VerdictSummary(const ProblemInstance& instance, const v1::Verdict& verdict);

  std::vector<int64_t> sizes;
  std::vector<Finalist> finalists;  // In the order of their texts.
  double winner_us;
  v1::Roofline roofline;
};
using VerdictSummaryPtr = std::shared_ptr<const VerdictSummary>;

// `nearest` has the nearest first. The likeliest prediction comes first, and any may be ineligible.
//
// A neighbour whose sizes are all within 20% gives its finalists. After that comes a kernel
// regression over all of them, weighted by nearness: of a strategy's time over the family's
// estimate, or where there is none, of what it lost to the winners.
std::vector<Prediction> Predict(const ProblemInstance& instance,
                                std::span<const VerdictSummaryPtr> nearest);

// The finalists whose time the family can estimate for the instance, quickest first.
std::vector<Prediction> Refit(const ProblemInstance& instance, const VerdictSummary& summary);

// What took `time_us` for the roofline's work would take for the instance's. Zero if unknown.
double ScaledUs(const ProblemInstance& instance, const v1::Roofline& roofline, double time_us);

// What a call on host tensors takes, to within a factor of a few. A GPU's includes the transfers.
double RoughUs(const Cost& cost, v1::StrategyKind kind, int64_t threads);

// The rule for when nothing is known. `machine` is a CPU's environment, or a machine's.
v1::StrategyKind KindBySize(const Cost& cost, const v1::Environment& machine, bool splits);

}  // namespace hone
