#pragma once

#include "tuning/family/blueprint.h"

namespace hone::kernels::source {

// Turns one kernel's configurations into plans. Thread-safe.
class Planner {
 public:
  // Both must outlive it.
  Planner(const Blueprint& blueprint, const KernelBlueprint& kernel);

  // Fails with Ineligible if no GPU could launch it, or an expression has no value at that point.
  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const Configurations::Point& point) const;

  const KernelBlueprint& kernel() const { return parsed_; }
  const std::string& name() const { return kernel_.name(); }

 private:
  using Point = Configurations::Point;

  StatusOr<v1::Plan> Assemble(const v1::Problem& problem, const Point& point) const;
  StatusOr<v1::Argument> ArgumentFor(int operand, const v1::Problem& problem, const Point& point,
                                     v1::Plan& plan) const;
  StatusOr<v1::Module> ModuleFor(const Point& point) const;
  std::string FunctionFor(const Point& point) const;
  Status SetGeometry(const Point& point, v1::KernelStep& step) const;

  const v1::Definition& definition_;
  const KernelBlueprint& parsed_;
  const v1::Kernel& kernel_;
  const std::vector<int> operands_;  // By slot.
  std::vector<bool> defined_;        // By parameter: the source gets it as a macro or a constant.
};

}  // namespace hone::kernels::source
