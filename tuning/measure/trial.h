// Strategies, and what measuring them gives.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "base/numbers.h"
#include "base/status.h"
#include "hone/v1/verdict.pb.h"

namespace hone {

v1::Strategy MakeStrategy(v1::StrategyKind kind, const std::string& name,
                          std::initializer_list<std::pair<const char*, int64_t>> parameters = {});

// The value of a parameter, or zero if the strategy has none of that name.
int64_t ParameterOf(const v1::Strategy& strategy, const std::string& name);

// A candidate's failure travels as a status until it is recorded in a trial:
//   kUnimplemented  ineligible    kInternal          crash      kDataLoss           wrong
//   kUnknown        compile       kDeadlineExceeded  timeout    kResourceExhausted  memory
//   kOutOfRange     error
// Any other code is no fault of the candidate's, and ends the tune.
bool BlamesCandidate(const Status& status);
v1::Failure FailureOf(const Status& status);
inline Status Raised(const std::string& message) { return absl::OutOfRangeError(message); }

// The median sample of a trial that has samples, in microseconds.
double MedianUs(const v1::Trial& trial);

// Half the distance between its quartiles.
double SpreadUs(const v1::Trial& trial);

// Zero if the objective is time.
double MedianJoules(const v1::Trial& trial);

// What a tune minimises, for each sample: microseconds, microjoules or their product.
std::vector<double> ScoresOf(const v1::Trial& trial);
double MedianScore(const v1::Trial& trial);

// How much more the same work took at one moment than at another.
struct Pace {
  double time = 1;
  double energy = 1;
};

// Of one strategy, in two trials that have samples.
Pace PaceOf(const v1::Trial& now, const v1::Trial& before);

// What the trial's samples would have been at that pace.
v1::Trial AtPace(v1::Trial trial, Pace pace);

// For about this long a candidate runs again and again for one sample of its energy. NVML's counter
// moves only ten times a second.
inline constexpr Seconds kEnergyWindow{0.25};

// Such as "12.34 us", or "wrong: " and the cause.
std::string OutcomeText(const v1::Trial& trial);

inline bool LackedMemory(const v1::Trial& trial) {
  return trial.failure().kind() == v1::FAILURE_KIND_MEMORY;
}

}  // namespace hone
