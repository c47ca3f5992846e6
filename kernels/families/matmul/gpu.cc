// Puts a GPU's kinds of strategy together.
#include <algorithm>
#include <array>
#include <set>

#include "kernels/families/matmul/estimate.h"
#include "kernels/families/matmul/hopper_choice.h"
#include "kernels/families/matmul/pack.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/trial.h"

namespace hone::matmul {
namespace {

struct Kind {
  std::string_view name;
  decltype(&HopperGuesses) guesses;
  decltype(&AddHopper) add;
};

constexpr std::array kTensorCoreKinds = {Kind{"hopper", HopperGuesses, AddHopper},
                                         Kind{"gemv", GemvGuesses, AddGemv},
                                         Kind{"portable", PortableGuesses, AddPortable}};

constexpr size_t kMostGuesses = 320;
constexpr double kFarBehind = 1.4;  // More than the estimates err by.
constexpr size_t kMostWithoutOverlap = 4;
constexpr double kPackingUs = 2;  // Apart from its traffic.

// The library's lesser suggestions need no compiling, so they come early: after this many of ours.
constexpr std::ptrdiff_t kOwnFirst = 3;

Guesses TensorCoreGuesses(const Product& product, const v1::Environment& gpu,
                          std::string_view only) {
  Guesses all;
  for (const int factors : std::set{0, FactorsToPack(product)}) {
    v1::Plan packing;
    const StatusOr<Product> rest = factors == 0 ? product : AddPacking(packing, product, factors);
    for (const Kind& kind : kTensorCoreKinds) {
      if (!rest.ok() || (!only.empty() && only != kind.name)) continue;
      // It compiles slowly, and never beats wgmma on the same operands.
      if (kind.name == "portable" && only.empty() && HopperOperandsOf(*rest, gpu, false).ok())
        continue;
      for (Guess& guess : kind.guesses(*rest, gpu, kMostGuesses)) {
        if (factors != 0) {
          (*guess.strategy.mutable_parameters())["pack"] = factors;
          guess.cost +=
              kPackingUs + 2 * static_cast<double>(packing.workspace_bytes()) / kMemoryBytesPerUs;
        }
        all.push_back(std::move(guess));
      }
    }
  }
  std::ranges::stable_sort(all, {}, &Guess::cost);
  return all;
}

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

// Starting early rarely costs anything, so only the best guesses are also tried without.
void AddOverlap(Guesses& guesses) {
  Guesses without(guesses.begin(), guesses.begin() + std::min<std::ptrdiff_t>(std::ssize(guesses),
                                                                              kMostWithoutOverlap));
  for (Guess& guess : guesses) (*guess.strategy.mutable_parameters())["overlap"] = 1;
  for (Guess& guess : without) guesses.push_back({std::move(guess.strategy), 1.03 * guess.cost});
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
}

}  // namespace

Guesses GpuGuesses(const Product& product, const v1::Environment& gpu, std::string_view only) {
  Guesses guesses = TensorCoreGuesses(product, gpu, only);
  Prune(guesses);
  if (gpu.compute_capability() >= 90) AddOverlap(guesses);
  const double best = guesses.empty() ? 1 : guesses.front().cost;
  guesses.push_back({MakeStrategy(v1::STRATEGY_KIND_GPU, "simple"), 10 * best});
  Guesses library;
  for (v1::Strategy& strategy : CublasLtStrategies())
    library.push_back({std::move(strategy), best});
  guesses.insert(guesses.begin() + std::min(kOwnFirst, std::ssize(guesses)), library.begin() + 1,
                 library.end());
  guesses.insert(guesses.begin(), library.front());
  return guesses;
}

Status AddGpuSteps(v1::Plan& plan, const Product& product, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  if (strategy.name() == "cublaslt") return AddCublasLt(plan, product, gpu, strategy);
  if (strategy.name() == "simple") {
    AddSimple(plan, product);
    return OkStatus();
  }
  const auto* const kind = std::ranges::find(kTensorCoreKinds, strategy.name(), &Kind::name);
  if (kind == kTensorCoreKinds.end())
    return Ineligible("matmul has no GPU strategy '{}'", strategy.name());
  const bool overlap = ParameterOf(strategy, "overlap") != 0;
  if (overlap && gpu.compute_capability() < 90)
    return Ineligible("launches overlap from compute capability 9.0");

  const auto factors = static_cast<int>(ParameterOf(strategy, "pack"));
  HONE_ASSIGN_OR_RETURN(const Product rest, factors == 0 ? StatusOr<Product>(product)
                                                         : AddPacking(plan, product, factors));
  HONE_RETURN_IF_ERROR(kind->add(plan, rest, gpu, strategy));
  for (v1::Step& step : *plan.mutable_steps()) step.mutable_kernel()->set_overlaps(overlap);
  return OkStatus();
}

}  // namespace hone::matmul
