#include "kernels/families/matmul/family.h"

#include <algorithm>

#include "embedded/matmul.h"
#include "kernels/families/matmul/cpu_kernel.h"
#include "kernels/families/matmul/describe.h"
#include "kernels/families/matmul/reference.h"
#include "kernels/families/matmul/strategies.h"

namespace hone::matmul {
namespace {

// The library's lesser suggestions need no compiling, so they come early: after this many of ours.
constexpr std::ptrdiff_t kOwnFirst = 3;

Guesses GpuGuesses(const Product& product, const v1::Environment& gpu) {
  Guesses guesses = HopperGuesses(product, gpu);
  const double best = guesses.empty() ? 1 : guesses.front().cost;
  guesses.push_back({SimpleStrategy(), 10 * best});
  Guesses library;
  for (v1::Strategy& strategy : CublasLtStrategies())
    library.push_back({std::move(strategy), best});
  guesses.insert(guesses.begin() + std::min(kOwnFirst, std::ssize(guesses)), library.begin() + 1,
                 library.end());
  guesses.insert(guesses.begin(), library.front());
  return guesses;
}

class Matmul final : public Family {
 public:
  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    return matmul::Describe(request);
  }

  void Fill(const v1::Problem& problem, const v1::Environment& environment,
            Space& space) const override {
    const Product product = WithRowMajorOutput(*ProductOf(problem));
    if (environment.kind() == v1::DEVICE_KIND_CPU) {
      space.Add(CpuGuesses(product, environment));
    } else {
      space.Add(IsVoid(product.shape) ? Guesses{{SimpleStrategy()}}
                                      : GpuGuesses(product, environment));
    }
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const Product product = WithRowMajorOutput(*ProductOf(problem));
    if (IsVoid(product.shape)) return v1::Plan();
    if (environment.kind() == v1::DEVICE_KIND_CPU) return PlanCpu(product, environment, strategy);
    if (strategy.name() == "hopper") return PlanHopper(product, environment, strategy);
    if (strategy.name() == "cublaslt") return PlanCublasLt(product, environment, strategy);
    if (strategy.name() == "simple") return PlanSimple(product);
    return Ineligible("matmul has no GPU strategy '{}'", strategy.name());
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return ReferenceFor(*ProductOf(problem), environment.kind());
  }

 private:
  static bool IsVoid(const Shape& s) { return s.batch == 0 || s.m == 0 || s.n == 0; }

  FamilyCode code_{
      .operation = "matmul",
      .checksum = embedded::kChecksum,
      .sources = embedded::Sources(),
      .host_functions = {{kCpuFunction, RunCpuKernel}, {kReferenceFunction, RunReference}}};
};

}  // namespace

std::unique_ptr<const Family> NewFamily() { return std::make_unique<Matmul>(); }

}  // namespace hone::matmul
