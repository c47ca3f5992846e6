#include "kernels/families/matmul/family.h"

#include "embedded/matmul.h"
#include "kernels/families/matmul/arguments.h"
#include "kernels/families/matmul/cpu_kernel.h"
#include "kernels/families/matmul/describe.h"
#include "kernels/families/matmul/reference.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/measure/trial.h"

namespace hone::matmul {
namespace {

class Matmul final : public Family {
 public:
  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    return matmul::Describe(request);
  }

  void Fill(const v1::Problem& problem, const v1::Environment& environment,
            Space& space) const override {
    const Product product = WithRowMajorOutput(ProductOf(problem));
    AddGuesses(space, problem, [&](const Restriction& only) {
      if (environment.kind() == v1::DEVICE_KIND_CPU)
        return CpuGuesses(product, environment, only.whole());
      return IsVoid(product.shape) ? Guesses{{MakeStrategy(v1::STRATEGY_KIND_GPU, "simple")}}
                                   : GpuGuesses(product, environment, only);
    });
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const Product product = WithRowMajorOutput(ProductOf(problem));
    v1::Plan plan = EmptyPlan(product);
    if (IsVoid(product.shape)) return plan;
    if (!Restriction(problem).Admits(strategy)) return Ineligible("`only` does not admit it");
    const auto add = environment.kind() == v1::DEVICE_KIND_CPU ? AddCpuStep : AddGpuSteps;
    HONE_RETURN_IF_ERROR(add(plan, product, environment, strategy));
    return plan;
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return ReferenceFor(problem, environment.kind());
  }

  Estimator MakeEstimator(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return [product = WithRowMajorOutput(ProductOf(problem)),
            environment](const v1::Strategy& strategy) {
      return strategy.name() == "hopper" && !IsVoid(product.shape)
                 ? HopperUs(product, environment, strategy)
                 : 0;
    };
  }

 private:
  static bool IsVoid(const Shape& s) { return s.batch == 0 || s.m == 0 || s.n == 0; }

  FamilyCode code_{
      .operation = "matmul",
      .checksum = embedded::kChecksum,
      .gpu_checksum = embedded::kGpuChecksum,
      .sources = embedded::Sources(),
      .host_functions = {{kCpuFunction, RunCpuKernel}, {kReferenceFunction, RunReference}},
      .libraries = {"cublaslt"}};
};

}  // namespace

std::unique_ptr<const Family> NewFamily() { return std::make_unique<Matmul>(); }

}  // namespace hone::matmul
