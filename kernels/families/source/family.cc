#include "kernels/families/source/family.h"

#include <algorithm>
#include <cmath>

#include "embedded/source.h"
#include "kernels/families/source/describe.h"
#include "kernels/families/source/planner.h"
#include "kernels/families/source/submission.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone::source {
namespace {

using Point = Configurations::Point;

constexpr int64_t kStepsToFirst = 300'000'000;
constexpr size_t kStandIns = 8;

// One kernel's configurations for one problem, and the strategies that stand for them. A parameter
// is one of a strategy's words unless all of its values are whole numbers.
class Variants {
 public:
  static StatusOr<Variants> Of(const KernelBlueprint& blueprint, const Point& sizes) {
    HONE_ASSIGN_OR_RETURN(Configurations configurations, blueprint.Configure(sizes));
    return Variants(*blueprint.kernel, std::move(configurations));
  }

  const Configurations& configurations() const { return configurations_; }

  std::optional<Point> Default() const {
    return configurations_.First(kStepsToFirst).value_or(std::nullopt);
  }

  v1::Strategy StrategyOf(const Point& point) const {
    v1::Strategy strategy = Base();
    for (int i = 0; i < kernel_.parameters_size(); ++i) {
      const Expression::Value& value = point[configurations_.constants().size() + i];
      if (whole_[i]) {
        (*strategy.mutable_parameters())[NameOf(i)] = *value.whole();
      } else {
        (*strategy.mutable_words())[NameOf(i)] = value.Spelling();
      }
    }
    return strategy;
  }

  StatusOr<Point> PointOf(const v1::Strategy& strategy) const {
    Point point = configurations_.constants();
    for (int i = 0; i < kernel_.parameters_size(); ++i) {
      const auto whole = strategy.parameters().find(NameOf(i));
      const auto word = strategy.words().find(NameOf(i));
      const auto& values = configurations_.axes()[i].values;
      const auto found = std::ranges::find_if(values, [&](const Expression::Value& value) {
        return whole_[i] ? whole != strategy.parameters().end() && whole->second == *value.whole()
                         : word != strategy.words().end() && word->second == value.Spelling();
      });
      if (found == values.end()) return Ineligible("{} cannot have that value", NameOf(i));
      point.push_back(*found);
    }
    HONE_ASSIGN_OR_RETURN(const bool valid, configurations_.Meets(point));
    if (!valid) return Ineligible("it does not meet the conditions");
    return point;
  }

  void AddAllTo(Space& space) const {
    const StatusOr<Configurations::Sample> sample =
        configurations_.List(Space::kMaxListed, Space::kSampled);
    if (!sample.ok()) return;
    for (auto point = sample->points.begin(); point != sample->points.end() && !space.full();
         ++point)
      space.Add(Guess{StrategyOf(*point)});
    if (sample->complete) return;
    Grid grid{Base(), {}};
    for (int i = 0; i < kernel_.parameters_size(); ++i) {
      for (const Expression::Value& value : configurations_.axes()[i].values) {
        if (whole_[i]) grid.values[NameOf(i)].push_back(*value.whole());
        if (!whole_[i]) grid.words[NameOf(i)].push_back(value.Spelling());
      }
    }
    space.MarkSampled(std::move(grid));
  }

 private:
  Variants(const v1::Kernel& kernel, Configurations configurations)
      : kernel_(kernel), configurations_(std::move(configurations)) {
    for (const Configurations::Axis& axis : configurations_.axes()) {
      whole_.push_back(std::ranges::all_of(
          axis.values, [](const Expression::Value& value) { return value.whole() != nullptr; }));
    }
  }

  const std::string& NameOf(int parameter) const { return kernel_.parameters(parameter).name(); }

  v1::Strategy Base() const {
    return MakeStrategy(
        DeviceOf(kernel_) == v1::DEVICE_KIND_GPU ? v1::STRATEGY_KIND_GPU : v1::STRATEGY_KIND_CUSTOM,
        kernel_.name());
  }

  const v1::Kernel& kernel_;
  Configurations configurations_;
  std::vector<bool> whole_;
};

class Source final : public Family {
 public:
  explicit Source(Blueprint blueprint)
      : blueprint_(std::move(blueprint)),
        code_(CodeOf(*blueprint_.definition, embedded::kChecksum)) {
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
    std::map<int, std::vector<Variants>, std::greater<>> tiers;
    for (const KernelBlueprint& kernel : blueprint_.kernels) {
      StatusOr<Variants> variants = Variants::Of(kernel, SizesOf(blueprint_, problem));
      if (variants.ok() && DeviceOf(*kernel.kernel) == environment.kind())
        tiers[kernel.kernel->priority()].push_back(*std::move(variants));
    }
    for (const auto& [priority, kernels] : tiers) {
      Space& space = first.size() == 0 ? first : first.AddReserve();
      for (const Variants& variants : kernels) {
        if (const std::optional<Point> point = variants.Default())
          space.Add(Guess{variants.StrategyOf(*point)});
      }
      for (const Variants& variants : kernels) {
        if (!space.full()) variants.AddAllTo(space);
      }
    }
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const auto planner = std::ranges::find(planners_, strategy.name(), &Planner::name);
    if (planner == planners_.end() || DeviceOf(*planner->kernel().kernel) != environment.kind())
      return Ineligible("there is no kernel '{}' for this device", strategy.name());
    HONE_ASSIGN_OR_RETURN(const Variants variants,
                          Variants::Of(planner->kernel(), SizesOf(blueprint_, problem)));
    HONE_ASSIGN_OR_RETURN(const Point point, variants.PointOf(strategy));
    return planner->Plan(problem, point);
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    Reference reference{.plan = {}, .checks = {CheckOf(blueprint_, problem)}};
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
      reference.stand_ins.assign(plans->begin() + 1, plans->end());
    }
    return reference;
  }

 private:
  // The default's, and a few more. Fails if there is none.
  StatusOr<std::vector<v1::Plan>> SomePlans(const v1::Problem& problem,
                                            v1::DeviceKind device) const {
    std::vector<v1::Plan> plans;
    Status refusal;
    for (const Planner& planner : planners_) {
      if (DeviceOf(*planner.kernel().kernel) != device) continue;
      HONE_ASSIGN_OR_RETURN(const Variants variants,
                            Variants::Of(planner.kernel(), SizesOf(blueprint_, problem)));
      HONE_ASSIGN_OR_RETURN(Configurations::Sample sample,
                            variants.configurations().List(kStandIns, 256));
      if (const std::optional<Point> point = variants.Default())
        sample.points.insert(sample.points.begin(), *point);
      std::set<std::string> seen;
      for (const Point& point : sample.points) {
        StatusOr<v1::Plan> plan = planner.Plan(problem, point);
        refusal.Update(plan.status());
        if (plan.ok() && seen.size() < kStandIns &&
            seen.insert(StrategyText(variants.StrategyOf(point))).second)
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
    HONE_ASSIGN_OR_RETURN(const Variants variants,
                          Variants::Of(kernel, SizesOf(blueprint_, problem)));
    const std::optional<Point> point = variants.Default();
    if (!point) return BadInput("no configuration of the reference meets its conditions");
    const StatusOr<v1::Plan> plan = Planner(blueprint_, kernel).Plan(problem, *point);
    if (!plan.ok())
      return BadInput("the reference cannot be launched: {}", MessageOf(plan.status()));
    return std::vector{*plan};
  }

  const Blueprint blueprint_;
  const FamilyCode code_;
  std::vector<Planner> planners_;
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

}  // namespace hone::source
