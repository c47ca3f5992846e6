// Turning a cost model's estimates into the list of what to try.
#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/common/hardware.h"
#include "kernels/common/restriction.h"
#include "tuning/family/space.h"

namespace hone::kernels {

using Guesses = std::vector<Guess>;

// The time of things that run at once. Those that are nearly the slowest delay it a little.
inline double Slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time * time * time;
  return std::sqrt(std::cbrt(sum));
}

// The `count` cheapest of some estimates and choices. Only those become strategies.
template <typename Choice, typename ToStrategy>
std::vector<Guess> Cheapest(std::vector<std::pair<double, Choice>> priced, size_t count,
                            const ToStrategy& to_strategy) {
  std::ranges::stable_sort(priced, {}, &std::pair<double, Choice>::first);
  std::vector<Guess> guesses;
  for (size_t i = 0; i < std::min(count, priced.size()); ++i)
    guesses.push_back({to_strategy(priced[i].second), priced[i].first});
  return guesses;
}

inline constexpr size_t kMostGuesses = 320;

// The guesses that are worth trying, with and without `overlap`.
Guesses Shortlist(Guesses guesses, const Hardware& gpu, const Restriction& only);

// Adds the likely guesses first, so that the default is the same at any breadth.
void AddGuesses(Space& space, const v1::Problem& problem,
                absl::FunctionRef<Guesses(const Restriction&)> guess);

// Appends the strategy "simple", far behind the others.
Guesses WithSimple(Guesses guesses);

// Such a list with a library's suggestions, whose first becomes the default.
Guesses WithLibrary(Guesses own, const std::vector<v1::Strategy>& library);

}  // namespace hone::kernels
