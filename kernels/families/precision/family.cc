#include "kernels/families/precision/family.h"

#include <cmath>

#include "base/numbers.h"
#include "embedded/precision.h"
#include "kernels/common/steps.h"
#include "kernels/families/precision/cpu.h"
#include "kernels/families/precision/lowering.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::precision {
namespace {

bool IsReduced(const v1::Problem& problem) {
  return problem.numerics().precision() != v1::PRECISION_UNSPECIFIED;
}

void AddPassage(v1::Plan& plan, const Passage& passage, int workspace, v1::DeviceKind kind) {
  const Conversion& job = passage.conversion;
  v1::Argument argument = RecordArgument(job);
  BindAddress(argument, offsetof(Conversion, wide), passage.slot);
  BindAddress(argument, offsetof(Conversion, narrow), workspace, passage.offset);
  BindAddress(argument, offsetof(Conversion, scales), workspace, passage.scales_offset);
  const bool quantises = job.kind == Conversion::kQuantise;
  if (kind == v1::DEVICE_KIND_CPU) {
    AddHostCall(plan, kConvertFunction, {argument});
  } else {
    v1::KernelStep kernel = KernelNamed("precision", quantises ? "quantise" : "convert");
    kernel.mutable_grid()->set_x(quantises
                                     ? CeilDiv(job.lines, kQuantiseLines)
                                     : CeilDiv(job.count, int64_t{kConvertThreads} * kConvertEach));
    kernel.mutable_block()->set_x(quantises ? 32 * kQuantiseLines : kConvertThreads);
    AddKernel(plan, std::move(kernel), std::move(argument));
  }
  if (job.kind != Conversion::kWiden) plan.mutable_steps()->rbegin()->set_prepares(passage.slot);
}

// Rounding a uniform factor gives each product an error whose deviation is a quarter of the
// factors' step, and sums of `terms` of them get eight deviations or more. Small integers are not
// rounded.
void Loosen(worker::Check& check, v1::Precision precision, double terms) {
  const bool quantised = precision == v1::PRECISION_INT8;
  if (!check.small_integers())
    check.set_absolute(check.absolute() + (quantised ? 0x1p-6 : 0x1p-9) * std::sqrt(terms));
  if (quantised) check.clear_non_finite_share();  // An infinity spoils all that share its scale.
  if (precision == v1::PRECISION_MIXED) return;
  // What is left is fp16's rounding of the terms and the result, or the scales' in f32.
  const double roundoff = quantised ? 4 * UnitRoundoff(v1::DTYPE_F32) : UnitRoundoff(v1::DTYPE_F16);
  check.set_relative(check.relative() + 2 * roundoff);
  check.set_absolute(check.absolute() + 4 * roundoff);
}

class Precisions final : public Family {
 public:
  explicit Precisions(std::unique_ptr<const Family> products)
      : products_(std::move(products)), code_(products_->code()) {
    code_.sources.merge(embedded::Sources());
    code_.host_functions[kConvertFunction] = ConvertOnCpu;
    code_.reduces = true;
  }

  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    HONE_ASSIGN_OR_RETURN(Description description, products_->Describe(request));
    const bool reducible = IsReducible(description.problem);
    if (IsReduced(request)) {
      const std::optional<Lowering> lowering =
          reducible ? Lower(*products_, description.problem) : std::nullopt;
      v1::Problem settled = request;
      settled.mutable_numerics()->set_precision(lowering ? lowering->precision
                                                         : v1::PRECISION_UNSPECIFIED);
      if (lowering) settled.mutable_numerics()->clear_tf32();
      HONE_ASSIGN_OR_RETURN(description, products_->Describe(settled));
      if (lowering) description.cost.dtype = v1::DTYPE_UNSPECIFIED;
    }
    description.reducible = reducible;
    return description;
  }

  void Fill(const v1::Problem& problem, const v1::Environment& environment,
            Space& space) const override {
    products_->Fill(IsReduced(problem) ? LoweringOf(problem).problem : problem, environment, space);
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    if (!IsReduced(problem)) return products_->Plan(problem, environment, strategy);
    const Lowering lowering = LoweringOf(problem);
    HONE_ASSIGN_OR_RETURN(v1::Plan narrow,
                          products_->Plan(lowering.problem, environment, strategy));
    for (const v1::Tensor* tensor : TensorsOf(lowering.problem))
      narrow.add_alignments(tensor->alignment());
    const v1::NestedStep::Place& workspace = lowering.places.back();
    v1::Plan plan;
    plan.set_workspace_bytes(workspace.offset() + narrow.workspace_bytes());
    plan.set_nondeterministic(narrow.nondeterministic());
    *plan.mutable_scalars() = narrow.scalars();
    for (const Passage& passage : lowering.before)
      AddPassage(plan, passage, workspace.slot(), environment.kind());
    v1::NestedStep& nested = *plan.add_steps()->mutable_nested();
    *nested.mutable_plan() = std::move(narrow);
    nested.mutable_places()->Assign(lowering.places.begin(), lowering.places.end());
    for (const Passage& passage : lowering.after)
      AddPassage(plan, passage, workspace.slot(), environment.kind());
    return plan;
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    Reference reference = products_->MakeReference(problem, environment);
    if (!IsReduced(problem)) return reference;
    const double terms = products_->Describe(problem)->cost.operations / 2 /
                         static_cast<double>(ElementCount(problem.outputs(0)));
    for (worker::Check& check : reference.checks)
      Loosen(check, problem.numerics().precision(), std::max(terms, 1.0));
    return reference;
  }

  Estimator MakeEstimator(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return products_->MakeEstimator(IsReduced(problem) ? LoweringOf(problem).problem : problem,
                                    environment);
  }

  Scaling ScalingOf(const v1::Problem& problem, const v1::Environment& cpu) const override {
    Scaling scaling = products_->ScalingOf(problem, cpu);
    if (IsReduced(problem))
      scaling.estimate = products_->ScalingOf(LoweringOf(problem).problem, cpu).estimate;
    return scaling;
  }

 private:
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): Describe has found that there is one.
  Lowering LoweringOf(const v1::Problem& problem) const { return *Lower(*products_, problem); }

  const std::unique_ptr<const Family> products_;
  FamilyCode code_;
};

}  // namespace

std::unique_ptr<const Family> WithPrecisions(std::unique_ptr<const Family> products) {
  return std::make_unique<Precisions>(std::move(products));
}

}  // namespace hone::kernels::precision
