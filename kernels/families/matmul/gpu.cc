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

constexpr double kFarBehind = 1.4;  // More than the estimates err by.
constexpr size_t kMostWithoutOverlap = 4;

// The library's lesser suggestions need no compiling, so they come early: after this many of ours.
constexpr std::ptrdiff_t kOwnFirst = 3;

Guesses TensorCoreGuesses(const Product& product, const v1::Environment& gpu,
                          const Restriction& only) {
  Guesses all;
  for (const int factors : std::set{0, FactorsToPack(product)}) {
    v1::Plan packing;
    const StatusOr<Product> rest = factors == 0 ? product : AddPacking(packing, product, factors);
    for (const Kind& kind : kTensorCoreKinds) {
      if (!rest.ok() || !only.Admits(kind.name)) continue;
      // It compiles slowly, and never beats wgmma on the same operands.
      if (kind.name == "portable" && !only.any() && HopperOperandsOf(*rest, gpu, false).ok())
        continue;
      for (Guess& guess : kind.guesses(*rest, gpu, only.has_values() ? SIZE_MAX : kMostGuesses)) {
        if (factors != 0) {
          (*guess.strategy.mutable_parameters())["pack"] = factors;
          guess.cost +=
              kPackingUs + 2 * static_cast<double>(packing.workspace_bytes()) / kMemoryBytesPerUs;
        }
        all.push_back(std::move(guess));
      }
    }
  }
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

Guesses Shortlist(Guesses guesses, const v1::Environment& gpu, const Restriction& only) {
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  if (gpu.compute_capability() >= 90) AddOverlap(guesses);
  std::erase_if(guesses, [&](const Guess& guess) { return !only.Admits(guess.strategy); });
  Prune(guesses);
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

Status SetOverlap(v1::Plan& plan, const v1::Strategy& strategy, const v1::Environment& gpu) {
  if (ParameterOf(strategy, "overlap") == 0) return OkStatus();
  for (v1::Step& step : *plan.mutable_steps()) step.mutable_kernel()->set_overlaps(true);
  return gpu.compute_capability() >= 90
             ? OkStatus()
             : Ineligible("launches overlap from compute capability 9.0");
}

Guesses GpuGuesses(const Product& product, const v1::Environment& gpu, const Restriction& only) {
  return WithLibrary(Shortlist(TensorCoreGuesses(product, gpu, only), gpu, only),
                     CublasLtStrategies());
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
  const auto factors = static_cast<int>(ParameterOf(strategy, "pack"));
  HONE_ASSIGN_OR_RETURN(const Product rest, factors == 0 ? StatusOr<Product>(product)
                                                         : AddPacking(plan, product, factors));
  HONE_RETURN_IF_ERROR(kind->add(plan, rest, gpu, strategy));
  return SetOverlap(plan, strategy, gpu);
}

}  // namespace hone::matmul
