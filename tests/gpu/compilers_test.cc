// For scripts/test-compilers, which names a version of NVRTC and a GPU in variables.
#include <ranges>
#include <set>

#include "base/process.h"
#include "kernels/compile/nvrtc.h"
#include "kernels/measure/instruments_code.h"
#include "tests/support/hopper.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

constexpr int kQuickProblems = 3;  // They have each of Hopper's main loops, and TMA.
constexpr auto kSampleProblems = std::to_array({
    "matmul m=4096 n=4096 k=4096 dtype=bf16 layout=nt bias=true activation=gelu",
    "matmul m=128 n=128 k=65536 tf32=true layout=nt",
    "matmul m=512 n=512 k=512 dtype=f16 layout=tn only=portable",
    "matmul m=16 n=4096 k=4096 dtype=fp8 layout=nt scales=row",
    "matmul m=1023 n=1025 k=511 dtype=i8",
    "matmul m=70 n=90 k=50 only=simple precision=fp16",
    "matmul m=70 n=90 k=50 only=simple precision=int8",
    "matmul m=512 n=512 k=512 dtype=bf16 layout=nt epilogue=h=acc+bias;tanh(h)*skip,f32(h)",
    "conv n=8 c=64 size=56x56 k=64 filter=3 pad=1 dtype=bf16 channels=first",
    "conv n=8 c=64 size=56x56 k=64 filter=3 pad=1 dtype=f16 only=portable",
    "conv n=8 c=3 size=224x224 k=64 filter=7 stride=2 dtype=f16",
    "knn queries=700 n=999999 dim=128 k=10 dtype=f16",
    "knn queries=700 n=999999 dim=128 k=10 dtype=f16 only=portable",
    "knn queries=2 n=999999 dim=128 k=10 dtype=bf16 metric=cosine",
    "knn queries=2 n=9999 dim=40 k=5 metric=manhattan",
    "distances queries=2 n=99 dim=7 metric=dice",
    "layernorm rows=3 cols=99999 dtype=bf16 weight=true",
    "softmax rows=999 cols=512",
    "batchnorm rows=9 cols=64 dtype=bf16 statistics=true",
});

// What sets one kind of kernel apart from another of the same source.
std::set<std::string> TraitsOf(const v1::Strategy& strategy, v1::Plan& plan) {
  std::set<std::string> traits;
  for (const v1::Module* module : ModulesOf(plan)) traits.insert(module->source());
  for (const char* name : {"ping_pong", "stream_k", "swap"})
    traits.insert(fmt::format("{} {} {}", strategy.name(), name, ParameterOf(strategy, name) > 0));
  for (const char* name : {"cluster", "cluster_m", "cluster_k"})
    traits.insert(fmt::format("{} {} {}", strategy.name(), name, ParameterOf(strategy, name) > 1));
  if (strategy.words().contains("transfer_b")) traits.insert(strategy.words().at("transfer_b"));
  return traits;
}

// Each problem's reference and best guess of each name, and whatever brings a trait that is new.
std::vector<v1::Plan> SampleOf(const ProblemInstance& instance, std::set<std::string>& seen) {
  std::vector<v1::Plan> plans = {instance.MakeReference().plan};
  std::set<std::string> names;
  const Space space = instance.MakeSpace({}, Breadth::kWhole);
  for (size_t i = 0; i < space.size(); ++i) {
    StatusOr<v1::Plan> plan = instance.Plan(space[i]);
    if (!plan.ok()) continue;
    const size_t before = seen.size();
    seen.merge(TraitsOf(space[i], *plan));
    if (names.insert(space[i].name()).second || seen.size() > before) plans.push_back(*plan);
  }
  return plans;
}

TEST_CASE("Every kind of kernel compiles cleanly", "[.compilers]") {
  Variables variables = EnvironmentVariables();
  v1::Environment gpu = Gpu(std::stoi(variables.at("TESTED_GPU")));
  (*gpu.mutable_versions())["nvrtc"] = variables.at("TESTED_NVRTC");
  if (!variables["TESTED_PTX"].empty()) (*gpu.mutable_versions())["ptx"] = variables["TESTED_PTX"];

  std::set<std::string> recipes;
  std::set<std::string> used;
  const auto check = [&](const v1::Module& module, const SourceFiles& files) {
    const std::string recipe = module.source() + PairsText(module.constants());
    if (!recipes.insert(recipe).second) return;
    used.insert(module.source());
    INFO(recipe);
    const StatusOr<Compiled> compiled = Compile(module, files, gpu);
    CHECK(compiled.status() == OkStatus());
    if (!compiled.ok()) return;
    INFO(compiled->log);
    CHECK(compiled->log.find("serialized") == std::string::npos);
    CHECK(compiled->image.find("__cuda_syscall") == std::string::npos);
  };
  for (const v1::Module& module : {InstrumentsModule(), CeilingsModule()})
    check(module, InstrumentsCode().sources);

  const Registry registry = BuiltinFamilies();
  std::set<std::string> traits;
  std::set<std::string> sources;
  const bool quick = variables["TESTED_PART"] == "quick";
  for (const char* problem : kSampleProblems | std::views::take(quick ? kQuickProblems : 99)) {
    const StatusOr<ProblemInstance> instance = registry.Find(Value(ParseProblem(problem)), gpu);
    REQUIRE_OK(instance);
    for (const auto& [name, text] : instance->code().sources) {
      if (name.ends_with(".cu")) sources.insert(name);
    }
    for (v1::Plan& plan : SampleOf(*instance, traits)) {
      for (const v1::Module* module : ModulesOf(plan)) check(*module, instance->code().sources);
    }
  }
  if (gpu.compute_capability() == 90 && !quick) CHECK(std::ranges::includes(used, sources));
  fmt::print("{} modules of {} sources\n", recipes.size(), used.size());
}

}  // namespace
}  // namespace hone::test
