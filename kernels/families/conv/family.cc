#include "kernels/families/conv/family.h"

#include "embedded/conv.h"
#include "kernels/families/conv/describe.h"
#include "kernels/families/conv/reference.h"
#include "kernels/families/conv/strategies.h"
#include "tuning/tensor.h"
#include "tuning/trial.h"

namespace hone::conv {
namespace {

class Conv final : public Family {
 public:
  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    return conv::Describe(request);
  }

  void Fill(const v1::Problem& problem, const v1::Environment& environment,
            Space& space) const override {
    const bool on_cpu = environment.kind() == v1::DEVICE_KIND_CPU;
    if (ElementCount(problem.outputs(0)) == 0) {
      space.Add(Guess{on_cpu ? MakeStrategy(v1::STRATEGY_KIND_SEQUENTIAL, "sequential")
                             : MakeStrategy(v1::STRATEGY_KIND_GPU, "simple")});
    } else {
      space.Add(on_cpu ? CpuGuesses(ConvolutionOf(problem), environment)
                       : GpuGuesses(ConvolutionOf(problem), environment, Restriction(problem)));
    }
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    v1::Plan plan;
    if (ElementCount(problem.outputs(0)) == 0) return plan;
    if (!Restriction(problem).Admits(strategy)) return Ineligible("`only` does not admit it");
    const auto add = environment.kind() == v1::DEVICE_KIND_CPU ? AddCpuStep : AddGpuSteps;
    HONE_RETURN_IF_ERROR(add(plan, ConvolutionOf(problem), environment, strategy));
    return plan;
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return ReferenceFor(problem, environment.kind());
  }

 private:
  FamilyCode code_{.operation = "conv",
                   .checksum = embedded::kChecksum,
                   .sources = embedded::Sources(),
                   .host_functions = {{kBlockedFunction, RunBlocked},
                                      {kPlainFunction, RunPlain},
                                      {kReferenceFunction, RunReference}},
                   .libraries = {"cudnn"}};
};

}  // namespace

std::unique_ptr<const Family> NewFamily() { return std::make_unique<Conv>(); }

}  // namespace hone::conv
