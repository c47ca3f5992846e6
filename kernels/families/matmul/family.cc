#include "kernels/families/matmul/family.h"

#include "embedded/matmul.h"
#include "kernels/common/builtin_family.h"
#include "kernels/families/matmul/cublaslt.h"
#include "kernels/families/matmul/describe.h"
#include "kernels/families/matmul/reference.h"
#include "kernels/families/matmul/scaling.h"
#include "kernels/families/matmul/siblings.h"
#include "kernels/families/matmul/to_product.h"
#include "kernels/families/precision/family.h"
#include "kernels/product/cpu/kernel.h"
#include "kernels/product/main_loops.h"
#include "tuning/measure/trial.h"

namespace hone::kernels::matmul {
namespace {

FamilyCode CodeFor(std::string operation, std::set<std::string> libraries) {
  return {.operation = std::move(operation),
          .checksum = embedded::kChecksum,
          .gpu_checksum = embedded::kGpuChecksum,
          .sources = embedded::Sources(),
          .host_functions = {{"matmul_blocked", product::RunBlocked<>},
                             {kReferenceFunction, RunReference}},
          .libraries = std::move(libraries)};
}

class Matmul final : public Family {
 public:
  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    return matmul::Describe(request);
  }

  void Fill(const v1::Problem& problem, const v1::Environment& environment,
            Space& space) const override {
    const product::Job job = JobOf(problem);
    AddGuesses(space, problem, [&](const Restriction& only) {
      if (environment.kind() == v1::DEVICE_KIND_CPU) return CpuGuesses(job, environment, only);
      if (IsVoid(job)) return Guesses{{MakeStrategy(v1::STRATEGY_KIND_GPU, "simple")}};
      return WithLibrary(GpuGuesses(job, Hardware(environment, space.ceilings()), only),
                         CublasLtStrategies());
    });
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const product::Job job = JobOf(problem);
    v1::Plan plan = EmptyPlan(job.product);
    if (IsVoid(job)) return plan;
    if (!Restriction(problem).Admits(strategy)) return Ineligible("`only` does not admit it");
    if (environment.kind() == v1::DEVICE_KIND_CPU) {
      HONE_RETURN_IF_ERROR(AddCpuStep(plan, job, environment, strategy));
    } else if (strategy.name() == "cublaslt") {
      HONE_RETURN_IF_ERROR(AddCublasLt(plan, job.product, environment, strategy));
    } else {
      HONE_RETURN_IF_ERROR(AddGpuSteps(plan, job, environment, strategy));
    }
    return plan;
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return ReferenceFor(problem, environment.kind());
  }

  // Only the Hopper loop's model is exact enough. It goes without ceilings, since estimates from
  // before a survey and after it are compared.
  Estimator MakeEstimator(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return [job = JobOf(problem), environment](const v1::Strategy& strategy) {
      return strategy.name() == product::kHopperLoop.name && !IsVoid(job)
                 ? product::kHopperLoop.cost(job, Hardware(environment), strategy)
                 : 0;
    };
  }

  Scaling ScalingOf(const v1::Problem& problem, const v1::Environment& cpu) const override {
    return matmul::ScalingOf(problem, cpu);
  }

 private:
  static bool IsVoid(const product::Job& job) {
    const product::Shape& s = job.product.shape;
    return s.batch == 0 || s.m == 0 || s.n == 0;
  }

  FamilyCode code_ = CodeFor("matmul", {"cublaslt"});
};

}  // namespace

void Register(Registry& registry) {
  registry.Add(precision::WithPrecisions(std::make_unique<Matmul>()));
  registry.Add(NewBuiltinFamily<Siblings>(CodeFor("matmuls", {}),
                                          {DescribeSiblings, SiblingsOf, SiblingsOnCpu, AddSiblings,
                                           SiblingsOnGpu, AddSiblings, SiblingsReference}));
}

}  // namespace hone::kernels::matmul
