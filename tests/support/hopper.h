// Problems as a daemon with an H100 would see them, for tests that need no GPU.
#pragma once

#include "client/formats/workload.h"
#include "kernels/families/builtin.h"
#include "tests/support/check.h"

namespace hone::test {

inline v1::Environment Gpu(int compute_capability = 90) {
  v1::Environment gpu;
  gpu.set_kind(v1::DEVICE_KIND_GPU);
  gpu.set_processors(132);
  gpu.set_compute_capability(compute_capability);
  (*gpu.mutable_versions())["cublaslt"] = "13.0.0";
  (*gpu.mutable_versions())["cudnn"] = "9.19.0";
  return gpu;
}

inline StatusOr<Subject> OnHopper(const v1::Problem& problem) {
  static const Registry kRegistry = BuiltinFamilies();
  return kRegistry.Find(problem, Gpu());
}

inline StatusOr<Subject> OnHopper(const std::string& problem) {
  return OnHopper(Value(ParseProblem(problem)));
}

inline std::vector<v1::Strategy> StrategiesOf(const Subject& subject) {
  const Space space = subject.MakeSpace();
  std::vector<v1::Strategy> strategies(space.size());
  for (size_t i = 0; i < space.size(); ++i) strategies[i] = space[i];
  return strategies;
}

}  // namespace hone::test
