// The daemon with one more family, whose candidates misbehave on request:
//
//   twice n=64 candidates=slow,crash,quick [gate=PATH]
//
// The first candidate is the default. "gated" waits for the lock at PATH, "racy" is quick and says
// that it is not deterministic, "greedy" wants more memory than there is, and the others are named
// in twice.h and twice.cu.
#include <absl/strings/str_split.h>

#include <thread>

#include "base/file_lock.h"
#include "base/numbers.h"
#include "embedded/faulty.h"
#include "kernels/families/builtin.h"
#include "server/program.h"
#include "tests/faulty/twice.h"
#include "tuning/plan.h"
#include "tuning/tensor.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone::test {
namespace {

Conduct ConductOf(const std::string& name) {
  const std::map<std::string, Conduct> conducts = {{"slow", Conduct::kSlow},
                                                   {"crash", Conduct::kCrash},
                                                   {"hang", Conduct::kHang},
                                                   {"half_work", Conduct::kHalfWork},
                                                   {"half_output", Conduct::kHalfOutput},
                                                   {"overrun", Conduct::kOverrun},
                                                   {"change_input", Conduct::kChangeInput}};
  return conducts.contains(name) ? conducts.at(name) : Conduct::kQuick;
}

void RunCandidate(std::span<void* const> arguments) {
  Twice(ValueOf<Conduct>(arguments[0]), ValueOf<float*>(arguments[1]),
        ValueOf<float*>(arguments[2]), ValueOf<i64>(arguments[3]), ValueOf<float*>(arguments[4]),
        [](int microseconds) {
          std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
        });
}

void RunReference(std::span<void* const> arguments) {
  for (i64 i = 0; i < ValueOf<i64>(arguments[2]); ++i)
    ValueOf<double*>(arguments[1])[i] = 2.0 * ValueOf<float*>(arguments[0])[i];
}

void WaitAtGate(std::span<void* const> arguments) {
  FileLock::Wait(static_cast<const char*>(arguments[0])).IgnoreError();
}

v1::Plan PlanOn(const v1::Environment& environment, const std::string& function,
                std::initializer_list<v1::Argument> arguments) {
  if (environment.kind() == v1::DEVICE_KIND_CPU) return HostPlan(function, arguments);
  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("tests/faulty/twice.cu");
  kernel.set_function(function);
  kernel.set_blocks(1);
  kernel.set_threads(1);
  return KernelPlan(kernel, arguments);
}

class Faulty final : public Family {
 public:
  const FamilyCode& code() const override { return code_; }

  StatusOr<Description> Describe(const v1::Problem& request) const override {
    Description description{.problem = request, .label = "twice" + PairsText(request.attributes())};
    HONE_ASSIGN_OR_RETURN(const int64_t n, ParseCount(request.attributes().at("n")));
    HONE_ASSIGN_OR_RETURN(*description.problem.add_inputs(),
                          Canonical(MakeTensor(v1::DTYPE_F32, {n})));
    *description.problem.add_outputs() = description.problem.inputs(0);
    return description;
  }

  std::vector<v1::Strategy> Space(const v1::Problem& problem,
                                  const v1::Environment&) const override {
    std::vector<v1::Strategy> space;
    for (const auto name : absl::StrSplit(problem.attributes().at("candidates"), ',')) {
      space.push_back(MakeStrategy(v1::STRATEGY_KIND_CUSTOM, std::string(name)));
    }
    return space;
  }

  StatusOr<v1::Plan> Plan(const v1::Problem& problem, const v1::Environment& environment,
                          const v1::Strategy& strategy) const override {
    const std::string& name = strategy.name();
    v1::Plan plan =
        PlanOn(environment, "candidate",
               {ScalarArgument(ConductOf(name)), SlotArgument(0), SlotArgument(1),
                ScalarArgument(problem.inputs(0).shape(0)), ScalarArgument(uintptr_t{0})});
    plan.set_nondeterministic(name == "racy");
    if (name == "greedy") plan.set_workspace_bytes(int64_t{1} << 50);
    if (name == "broken") (*ModulesOf(plan).at(0)->mutable_constants())["BROKEN"] = "1";
    if (name == "huge") (*ModulesOf(plan).at(0)->mutable_constants())["HUGE"] = "1";
    if (name == "gated") {
      v1::Argument path;
      path.set_scalar(problem.attributes().at("gate") + '\0');
      plan.MergeFrom(HostPlan("gate", {path}));
    }
    return plan;
  }

  Reference MakeReference(const v1::Problem& problem,
                          const v1::Environment& environment) const override {
    return {.plan = PlanOn(
                environment, "reference",
                {SlotArgument(0), SlotArgument(1), ScalarArgument(problem.inputs(0).shape(0))}),
            .checks = {worker::Check()}};
  }

 private:
  FamilyCode code_{
      .operation = "twice",
      .checksum = embedded::kChecksum,
      .sources = embedded::Sources(),
      .host_functions = {
          {"candidate", RunCandidate}, {"reference", RunReference}, {"gate", WaitAtGate}}};
};

}  // namespace
}  // namespace hone::test

int main(int argc, char** argv) {
  hone::Registry registry = hone::BuiltinFamilies();
  registry.Add(std::make_unique<hone::test::Faulty>());
  return hone::DaemonMain(argc, argv, registry);
}
