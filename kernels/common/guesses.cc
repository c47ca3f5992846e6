#include "kernels/common/guesses.h"

#include <set>

#include "tuning/measure/trial.h"

namespace hone::kernels {
namespace {

constexpr double kFarBehind = 1.4;  // More than the estimates err by.
constexpr size_t kMostWithoutOverlap = 4;

// The library's lesser suggestions need no compiling, so they come early: after this many of ours.
constexpr std::ptrdiff_t kOwnFirst = 3;

// Keeps those near the best, and the first of each kind: a caller may have no room for packing.
void Prune(Guesses& guesses) {
  const double limit = guesses.empty() ? 0 : kFarBehind * guesses.front().cost;
  std::set<std::pair<std::string, int64_t>> kinds;
  size_t kept = 0;
  std::erase_if(guesses, [&](const Guess& guess) {
    const bool first =
        kinds.emplace(guess.strategy.name(), ParameterOf(guess.strategy, "pack")).second;
    return !first && (guess.cost > limit || ++kept > kMostGuesses);
  });
}

// Starting early rarely costs anything, so only the first `count` are also tried without.
void AddOverlap(Guesses& guesses, size_t count) {
  Guesses without(guesses.begin(),
                  guesses.begin() + static_cast<std::ptrdiff_t>(std::min(guesses.size(), count)));
  for (Guess& guess : guesses) (*guess.strategy.mutable_parameters())["overlap"] = 1;
  for (Guess& guess : without) guesses.push_back({std::move(guess.strategy), 1.03 * guess.cost});
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
}

}  // namespace

Guesses Shortlist(Guesses guesses, const Hardware& gpu, const Restriction& only) {
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  if (gpu.environment().compute_capability() >= 90)
    AddOverlap(guesses, only.whole() ? SIZE_MAX : kMostWithoutOverlap);
  std::erase_if(guesses, [&](const Guess& guess) { return !only.Admits(guess.strategy); });
  if (!only.whole()) Prune(guesses);
  return guesses;
}

void AddGuesses(Space& space, const v1::Problem& problem,
                absl::FunctionRef<Guesses(const Restriction&)> guess) {
  space.Add(guess(Restriction(problem)));
  if (space.breadth() == Breadth::kWhole) space.Add(guess(Restriction(problem, Breadth::kWhole)));
}

Guesses WithSimple(Guesses guesses) {
  guesses.push_back(
      {MakeStrategy(v1::STRATEGY_KIND_GPU, "simple"), guesses.empty() ? 10 : 10 * guesses[0].cost});
  return guesses;
}

Guesses WithLibrary(Guesses own, const std::vector<v1::Strategy>& library) {
  const double cost = own.size() == 1 ? own[0].cost / 10 : own[0].cost;
  const std::ptrdiff_t after = std::min(kOwnFirst, std::ssize(own));
  for (std::ptrdiff_t i = 0; i < std::ssize(library); ++i)
    own.insert(own.begin() + (i == 0 ? 0 : after + i), {library[i], cost});
  return own;
}

}  // namespace hone::kernels
