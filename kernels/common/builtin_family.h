// A family made of functions that take its own form of a problem, the Task.
#pragma once

#include <memory>

#include "kernels/common/attributes.h"
#include "kernels/common/guesses.h"
#include "tuning/family/registry.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {

// Those for guesses and steps get only tasks that have an element of output.
template <typename Task>
struct FamilyParts {
  StatusOr<Description> (*describe)(const v1::Problem&);
  Task (*task_of)(const v1::Problem&);
  Guesses (*cpu_guesses)(const Task&, const v1::Environment&, const Restriction&);
  Status (*add_cpu_steps)(v1::Plan&, const Task&, const v1::Environment&, const v1::Strategy&);
  Guesses (*gpu_guesses)(const Task&, const Hardware&, const Restriction&);
  Status (*add_gpu_steps)(v1::Plan&, const Task&, const v1::Environment&, const v1::Strategy&);
  Reference (*reference)(const Task&, v1::DeviceKind);
  Scaling (*scaling)(const v1::Problem&) = nullptr;
};

template <typename Task>
class BuiltinFamily final : public Family {
 public:
  BuiltinFamily(FamilyCode code, const FamilyParts<Task>& parts)
      : code_(std::move(code)), parts_(parts) {}

  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    HONE_ASSIGN_OR_RETURN(Description description, parts_.describe(request));
    HONE_RETURN_IF_ERROR(CheckElementTypes(description.problem));
    return description;
  }

  void Fill(const v1::Problem& problem, const v1::Environment& device,
            Space& space) const override {
    if (IsVoid(problem)) {
      space.Add(Guess{IsCpu(device) ? MakeStrategy(v1::STRATEGY_KIND_SEQUENTIAL, "sequential")
                                    : MakeStrategy(v1::STRATEGY_KIND_GPU, "simple")});
    } else {
      const Task task = parts_.task_of(problem);
      AddGuesses(space, problem, [&](const Restriction& only) {
        return IsCpu(device) ? parts_.cpu_guesses(task, device, only)
                             : parts_.gpu_guesses(task, Hardware(device, space.ceilings()), only);
      });
    }
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& device,
                          const v1::Strategy& strategy) const override {
    v1::Plan plan;
    if (IsVoid(problem)) return plan;
    if (!Restriction(problem).Admits(strategy)) return Ineligible("`only` does not admit it");
    const auto add = IsCpu(device) ? parts_.add_cpu_steps : parts_.add_gpu_steps;
    HONE_RETURN_IF_ERROR(add(plan, parts_.task_of(problem), device, strategy));
    return plan;
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& device) const override {
    return parts_.reference(parts_.task_of(problem), device.kind());
  }

  Scaling ScalingOf(const v1::Problem& problem, const v1::Environment&) const override {
    return parts_.scaling != nullptr ? parts_.scaling(problem) : Scaling();
  }

 private:
  static bool IsVoid(const v1::Problem& problem) { return ElementCount(problem.outputs(0)) == 0; }
  static bool IsCpu(const v1::Environment& device) { return device.kind() == v1::DEVICE_KIND_CPU; }

  FamilyCode code_;
  FamilyParts<Task> parts_;
};

template <typename Task>
std::unique_ptr<const Family> NewBuiltinFamily(FamilyCode code, const FamilyParts<Task>& parts) {
  return std::make_unique<BuiltinFamily<Task>>(std::move(code), parts);
}

}  // namespace hone::kernels
