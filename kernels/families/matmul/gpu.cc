// Puts a GPU's kinds of strategy together.
#include <algorithm>
#include <array>
#include <set>

#include "kernels/families/common/steps.h"
#include "kernels/families/matmul/estimate.h"
#include "kernels/families/matmul/hopper_choice.h"
#include "kernels/families/matmul/pack.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/measure/trial.h"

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

Guesses TensorCoreGuesses(const Product& product, const v1::Environment& gpu,
                          const Restriction& only) {
  Guesses all;
  for (const int factors : std::set{0, FactorsToPack(product)}) {
    v1::Plan packing;
    const StatusOr<Product> rest = factors == 0 ? product : AddPacking(packing, product, factors);
    for (const Kind& kind : kTensorCoreKinds) {
      if (!rest.ok() || !only.Admits(kind.name)) continue;
      // It compiles slowly, and never beats wgmma on the same operands.
      if (kind.name == "portable" && !only.any() && !only.whole() &&
          HopperOperandsOf(*rest, gpu, false).ok())
        continue;
      for (Guess& guess : kind.guesses(*rest, gpu, only.wants_all() ? SIZE_MAX : kMostGuesses)) {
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

}  // namespace

Guesses GpuGuesses(const Product& product, const v1::Environment& gpu, const Restriction& only) {
  return WithLibrary(WithSimple(Shortlist(TensorCoreGuesses(product, gpu, only), gpu, only)),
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
