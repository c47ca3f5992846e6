#pragma once

#include <map>

#include "kernels/launch/launcher.h"
#include "kernels/measure/testbed.h"
#include "tests/support/check.h"
#include "tuning/family/registry.h"

namespace hone::test {

struct Candidates {
  ProblemInstance instance;
  std::vector<v1::Strategy> strategies;
};

// The worker's checks without the worker: any strategy can be run, and compute-sanitizer sees every
// launch. A GPU's environment lists no vendor library.
class Rig {
 public:
  explicit Rig(v1::DeviceKind kind);

  const v1::Environment& environment() const { return described_.environment(); }
  ProblemInstance InstanceOf(const v1::Problem& problem) const;

  Launcher Load(const ProblemInstance& instance, const v1::Strategy& strategy);
  Launcher Load(v1::Plan plan, const FamilyCode& code);

  Device& device() { return *device_; }

  // It must not outlive the rig.
  std::unique_ptr<Testbed> Open(const ProblemInstance& instance,
                                int64_t slab_bytes = ProblemInstance::kSlabBytes);

  // Compiles their plans and references on all cores, which loading would do one at a time.
  void Compile(const std::vector<Candidates>& all,
               int64_t slab_bytes = ProblemInstance::kSlabBytes);

  // All of an instance's candidates are loaded before any runs.
  void Verify(const std::vector<Candidates>& all, int64_t slab_bytes = ProblemInstance::kSlabBytes);

 private:
  void Compile(std::vector<v1::Plan> plans, const FamilyCode& code);

  Registry registry_;
  v1::Device described_;
  Loader loader_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Instruments> instruments_;
  std::map<std::string, std::string> images_;  // By source and constants.
};

}  // namespace hone::test
