// Problems as a daemon with an H100 would see them, for tests that need no GPU.
#pragma once

#include "client/formats/workload.h"
#include "kernels/families/builtin.h"
#include "listed/examples.h"
#include "tests/support/check.h"
#include "tests/support/environments.h"

namespace hone::test {

inline Registry AllFamilies() {
  Registry registry = BuiltinFamilies();
  examples::Register(registry);
  return registry;
}

inline StatusOr<ProblemInstance> OnHopper(const v1::Problem& problem) {
  static const Registry kRegistry = AllFamilies();
  return kRegistry.Find(problem, Gpu());
}

inline StatusOr<ProblemInstance> OnHopper(const std::string& problem) {
  return OnHopper(Value(ParseProblem(problem)));
}

inline std::vector<v1::Strategy> StrategiesOf(const ProblemInstance& instance) {
  const Space space = instance.MakeSpace();
  std::vector<v1::Strategy> strategies(space.size());
  for (size_t i = 0; i < space.size(); ++i) strategies[i] = space[i];
  return strategies;
}

}  // namespace hone::test
