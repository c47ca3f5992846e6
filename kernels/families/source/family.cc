#include "kernels/families/source/family.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/lru_cache.h"
#include "embedded/source.h"
#include "kernels/families/source/describe.h"
#include "kernels/families/source/planner.h"
#include "kernels/families/source/submission.h"
#include "kernels/families/source/variants.h"
#include "tuning/problem/text.h"

namespace hone::kernels::source {
namespace {

using Point = Configurations::Point;
using VariantsPtr = std::shared_ptr<const Variants>;

constexpr size_t kStandIns = 8;
constexpr size_t kRecentVariants = 8;  // One for each card that may be tuning.

class Source final : public Family {
 public:
  explicit Source(Blueprint blueprint)
      : blueprint_(std::move(blueprint)),
        code_(CodeOf(*blueprint_.definition, embedded::kChecksum, embedded::kGpuChecksum)) {
    for (const KernelBlueprint& kernel : blueprint_.kernels)
      planners_.emplace_back(blueprint_, kernel);
  }

  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    return source::Describe(blueprint_, request);
  }

  // Each priority has a space, in which every kernel's default comes before the rest.
  void Fill(const v1::Problem& problem, const v1::Environment& environment,
            Space& first) const override {
    std::map<int, std::vector<VariantsPtr>, std::greater<>> tiers;
    for (const KernelBlueprint& kernel : blueprint_.kernels) {
      StatusOr<VariantsPtr> variants = VariantsOf(kernel, problem);
      if (variants.ok() && DeviceOf(*kernel.kernel) == environment.kind())
        tiers[kernel.kernel->priority()].push_back(*std::move(variants));
    }
    for (const auto& [priority, kernels] : tiers) {
      Space& space = first.size() == 0 ? first : first.AddReserve();
      for (const VariantsPtr& variants : kernels) {
        if (const std::optional<Point> point = variants->Default())
          space.Add(Guess{variants->StrategyOf(*point)});
      }
      for (const VariantsPtr& variants : kernels) {
        if (!space.full()) variants->AddAllTo(space);
      }
    }
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const auto planner = std::ranges::find(planners_, strategy.name(), &Planner::name);
    if (planner == planners_.end() || DeviceOf(*planner->kernel().kernel) != environment.kind())
      return Ineligible("there is no kernel '{}' for this device", strategy.name());
    HONE_ASSIGN_OR_RETURN(const VariantsPtr variants, VariantsOf(planner->kernel(), problem));
    HONE_ASSIGN_OR_RETURN(const Point point, variants->PointOf(strategy));
    return planner->Plan(problem, point);
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    Reference reference{.plan = {}, .checks = ChecksOf(blueprint_, problem)};
    StatusOr<std::vector<v1::Plan>> plans = SomePlans(problem, environment.kind());
    const bool all_expected =
        std::ranges::all_of(blueprint_.definition->operands(), [](const v1::Operand& operand) {
          return !IsOutput(operand) || operand.has_expected() ||
                 std::isinf(operand.tolerance().absolute());
        });
    if (plans.ok() && !all_expected && blueprint_.reference) {
      plans = ReferencePlan(*blueprint_.reference, problem, environment.kind());
      reference.on_host = DeviceOf(*blueprint_.reference->kernel) != environment.kind();
    }
    reference.trouble = plans.status();
    if (plans.ok() && !all_expected) {
      reference.plan = plans->front();
      reference.is_default = !blueprint_.reference;
      reference.stand_ins.assign(plans->begin() + 1, plans->end());
    }
    return reference;
  }

 private:
  // Each of a space's plans needs these, and evaluating them takes as long as the space is wide.
  StatusOr<VariantsPtr> VariantsOf(const KernelBlueprint& kernel,
                                   const v1::Problem& problem) const {
    const Point sizes = SizesOf(blueprint_, problem);
    std::string key = fmt::format("{}", static_cast<const void*>(&kernel));
    for (const Expression::Value& size : sizes) (key += ' ') += size.Spelling();
    std::unique_lock lock(mutex_);
    if (const VariantsPtr* known = recent_.Find(key)) return *known;
    lock.unlock();
    HONE_ASSIGN_OR_RETURN(Configurations configurations, kernel.Configure(sizes));
    auto variants = std::make_shared<const Variants>(*kernel.kernel, std::move(configurations));
    lock.lock();
    recent_.Put(std::move(key), variants);
    return variants;
  }

  // The default's, and a few more. Fails if there is none.
  StatusOr<std::vector<v1::Plan>> SomePlans(const v1::Problem& problem,
                                            v1::DeviceKind device) const {
    std::vector<v1::Plan> plans;
    Status refusal;
    for (const Planner& planner : planners_) {
      if (DeviceOf(*planner.kernel().kernel) != device) continue;
      HONE_ASSIGN_OR_RETURN(const VariantsPtr variants, VariantsOf(planner.kernel(), problem));
      HONE_ASSIGN_OR_RETURN(Configurations::Sample sample,
                            variants->configurations().List(kStandIns, 256));
      if (const std::optional<Point> point = variants->Default())
        sample.points.insert(sample.points.begin(), *point);
      std::set<std::string> seen;
      for (const Point& point : sample.points) {
        StatusOr<v1::Plan> plan = planner.Plan(problem, point);
        refusal.Update(plan.status());
        if (plan.ok() && seen.size() < kStandIns &&
            seen.insert(StrategyText(variants->StrategyOf(point))).second)
          plans.push_back(*std::move(plan));
      }
    }
    if (problem.numerics().deterministic() && !plans.empty() &&
        std::ranges::all_of(plans, &v1::Plan::nondeterministic))
      return BadInput("no kernel says that it is deterministic");
    if (!plans.empty()) return plans;
    return refusal.ok() ? BadInput("no configuration meets the conditions")
                        : BadInput("no configuration can be launched: {}", MessageOf(refusal));
  }

  StatusOr<std::vector<v1::Plan>> ReferencePlan(const KernelBlueprint& kernel,
                                                const v1::Problem& problem,
                                                v1::DeviceKind device) const {
    if (device == v1::DEVICE_KIND_CPU && DeviceOf(*kernel.kernel) != device)
      return BadInput("the reference is a GPU kernel, which cannot check functions on the CPU");
    HONE_ASSIGN_OR_RETURN(const VariantsPtr variants, VariantsOf(kernel, problem));
    const std::optional<Point> point = variants->Default();
    if (!point) return BadInput("no configuration of the reference meets its conditions");
    const StatusOr<v1::Plan> plan = Planner(blueprint_, kernel).Plan(problem, *point);
    if (!plan.ok())
      return BadInput("the reference cannot be launched: {}", MessageOf(plan.status()));
    return std::vector{*plan};
  }

  const Blueprint blueprint_;
  const FamilyCode code_;
  std::vector<Planner> planners_;
  mutable std::mutex mutex_;  // Guards recent_.
  mutable LruCache<VariantsPtr> recent_{kRecentVariants};
};

}  // namespace

StatusOr<std::shared_ptr<const Family>> NewFamily(v1::Definition definition) {
  HONE_ASSIGN_OR_RETURN(
      Blueprint blueprint,
      Blueprint::Parse(std::make_shared<const v1::Definition>(std::move(definition))));
  if (std::ranges::none_of(blueprint.definition->operands(), IsOutput))
    return BadInput("no argument is written, so no candidate could be checked");
  return std::make_shared<const Source>(std::move(blueprint));
}

}  // namespace hone::kernels::source
