// What the families share: roles, samples, and the product engine's cost models.
#include "bench/cost_fit.h"
#include "kernels/families/matmul/to_product.h"
#include "kernels/product/main_loops.h"
#include "tests/support/hopper.h"
#include "tests/support/rig.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

constexpr const char* kCosFace = "cosface f32[37,50] f32[29,50] i64[37]";

v1::Ceilings H100(double memory = 1, double clock = 1, double wgmma = 1) {
  v1::Ceilings ceilings;
  ceilings.set_launch_us(2.75);
  ceilings.set_bytes_per_second(3.08e12 * memory);
  ceilings.mutable_operations_per_second()->insert(
      {{"f32", 64.1e12 * clock}, {"bf16", 971e12 * clock * wgmma}});
  return ceilings;
}

std::vector<double> CostsOn(const std::string& problem, const v1::Ceilings& ceilings) {
  ProblemInstance instance = Value(OnHopper(problem));
  instance.SetCeilings(ceilings);
  return instance.MakeSpace().costs();
}

TEST_CASE("Roles that the inputs' places imply leave the key as it is") {
  const auto key = [](const std::string& problem) { return Value(OnHopper(problem)).key().id(); };
  const std::string factors = " f32[4,6] f32[6,5]";
  CHECK(key("matmul roles=a,b,bias" + factors + " f32[5]") == key("matmul" + factors + " f32[5]"));
  CHECK(key("matmul roles=addend" + factors + " f32[5]") ==
        key("matmul beta=1" + factors + " f32[5]"));
  CHECK(key("matmul roles=bias,addend" + factors + " f32[5] f32[5]") !=
        key("matmul beta=1" + factors + " f32[5] f32[5]"));
  CHECK(key("matmul roles=addend" + factors + " f32[5] f32[5]") ==
        key("matmul roles=bias,addend" + factors + " f32[5] f32[5]"));
  CHECK(key("conv pass=dgrad roles=dy,w f32[1,8,4] f32[4,3,2]") ==
        key("conv pass=dgrad f32[1,8,4] f32[4,3,2]"));
  CHECK(key("knn k=1 roles=vectors f32[2,4] f32[9,4]") == key("knn k=1 f32[2,4] f32[9,4]"));
}

TEST_CASE("A label with roles names the same problem") {
  for (const char* problem : {"matmul roles=bias,addend f32[4,6] f32[6,5] f32[5] f32[4,5]",
                              "matmul roles=scale_b,scale_a i8[4,6] i8[6,5] f32[] f32[]",
                              "layernorm roles=bias,weight f32[4,6] f32[6] f32[6]",
                              "batchnorm roles=bias,weight f32[4,6] f32[6] f32[6] f32[6] f32[6]"}) {
    const ProblemInstance instance = Value(OnHopper(problem));
    CHECK(Value(OnHopper(instance.label())).key().id() == instance.key().id());
  }
}

TEST_CASE("Roles that do not fit are refused by name") {
  for (const auto& [problem, cause] : std::map<std::string, std::string>{
           {"matmul roles=bais f32[4,4] f32[4,4] f32[4]", "no input 'bais'; its inputs are a, b,"},
           {"matmul roles=bias,bias f32[4,4] f32[4,4] f32[4] f32[4]", "bias is given twice"},
           {"matmul roles=b,a f32[4,4] f32[4,4]", "a is out of place: the inputs begin with a, b"},
           {"matmul roles=bias f32[4,4] f32[4]", "b is missing"},
           {"matmul roles=a,b,bias f32[4,4] f32[4,4]", "names 3 inputs, and there are 2"},
           {"matmul roles=scale_a i8[4,4] i8[4,4] f32[]", "scales of A and B must both"},
           {"matmul roles=scale_a,scale_b f32[4,4] f32[4,4] f32[] f32[]", "for fp8 and i8"},
           {"matmul bias=1 f32[4,4] f32[4,4]", "bias is an input, so it must be a tensor"},
           {"matmul roles=bias f32[4,4] f32[4,4] f32[4] f32[4]",
            "must be named: scale_a, scale_b, addend"},
           {"layernorm roles=bias f32[4,4] f32[4]", "bias: it needs a weight"},
           {"rmsnorm roles=bias f32[4,4] f32[4]", "its inputs are x, weight"},
           {"conv pass=wgrad roles=w f32[1,8,2] f32[1,6,4]", "its inputs are x, dy"}})
    CHECK_ERROR(OnHopper(problem), kInvalidArgument, cause);
}

TEST_CASE("Each strategy of the CPU is right with the example's own epilogue") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (const char* problem : {kCosFace, "cosface f16[1,131] f16[77,131] i64[1]"}) {
    const ProblemInstance instance = rig.InstanceOf(Value(ParseProblem(problem)));
    rig.Verify({{instance, StrategiesOf(instance)}});
  }
}

TEST_CASE("A family's own sample shows a fault that random integers would hide") {
  Rig rig(v1::DEVICE_KIND_CPU);
  const ProblemInstance instance = rig.InstanceOf(Value(ParseProblem(kCosFace)));
  const ProblemInstance no_margin =
      rig.InstanceOf(Value(ParseProblem(fmt::format("{} margin=0", kCosFace))));
  CHECK_ERROR(rig.Open(instance)->Verify(rig.Load(no_margin, StrategiesOf(no_margin).at(0))),
              kDataLoss, "37 of 1073 output elements differ");
}

TEST_CASE("An input that can be neither made up nor found among the samples is an error") {
  Rig rig(v1::DEVICE_KIND_CPU);
  const ProblemInstance instance = rig.InstanceOf(Value(ParseProblem(kCosFace)));
  Reference reference = instance.MakeReference();
  auto& samples = *reference.checks.at(0).mutable_samples();
  if (GENERATE(false, true)) {
    samples.at(2).pop_back();
  } else {
    samples.clear();
  }
  const auto instruments = Value(rig.device().NewInstruments(""));
  CHECK_ERROR(Testbed::Open(rig.device(), *instruments, instance.problem(),
                            rig.Load(reference.plan, instance.code()), reference.checks, false, {}),
              kFailedPrecondition, "no sample that fits input 3, i64[37]");
}

TEST_CASE("Each cost model follows the ceilings that bound it and not their noise") {
  const auto slowdown = [](const std::string& problem, const v1::Ceilings& ceilings) {
    return std::ranges::min(CostsOn(problem, ceilings)) / std::ranges::min(CostsOn(problem, {}));
  };
  for (const char* problem : {"matmul m=8 n=16384 k=16384 dtype=bf16 layout=nt only=gemv",
                              "knn queries=1 n=9999999 dim=128 k=10 dtype=f16",
                              "softmax rows=65536 cols=4096", "batchnorm rows=65536 cols=4096"}) {
    INFO(problem);
    CHECK(CostsOn(problem, H100(1.04, 0.97, 1.03)) == CostsOn(problem, {}));
    CHECK(slowdown(problem, H100(0.5)) > 1.7);
    CHECK(slowdown(problem, H100(1, 1, 0.5)) < 1.01);
  }
  for (const char* problem : {"matmul m=8192 n=8192 k=8192 dtype=bf16 layout=nt",
                              "conv n=64 c=512 size=28x28 k=512 filter=3 dtype=bf16"}) {
    INFO(problem);
    CHECK(slowdown(problem, H100(0.5)) < 1.05);
    CHECK(slowdown(problem, H100(1, 0.5)) > 1.7);
    CHECK(slowdown(problem, H100(1, 1, 0.25)) > 1.7);
  }
}

TEST_CASE("A fit finds the constants that timings were made with") {
  std::vector<v1::Entry> entries;
  CHECK_ERROR(bench::FitCosts(entries), kInvalidArgument, "no trial");

  Hardware::Refit truth;
  for (const bool changed : {false, true}) {  // The first pass finds which constants there are.
    entries.clear();
    for (double factor = 0.8; auto& [constant, value] : truth) value *= factor = 2 - factor;
    for (const char* sizes : {"m=4096 n=4096 k=4096", "m=16 n=4096 k=4096", "m=640 n=512 k=8192"}) {
      const ProblemInstance instance =
          Value(OnHopper(fmt::format("matmul {} dtype=bf16 layout=nt", sizes)));
      v1::Entry& entry = entries.emplace_back();
      instance.Stamp(*entry.mutable_verdict());
      const Hardware gpu(instance.environment(), {}, &truth);
      for (const v1::Strategy& strategy : StrategiesOf(instance)) {
        const product::MainLoop* const loop = product::GpuLoopOf(strategy);
        if (loop == nullptr) continue;
        v1::Trial& trial = *entry.add_trials();
        *trial.mutable_strategy() = strategy;
        trial.add_samples_us(loop->cost(matmul::JobOf(instance.problem()), gpu, strategy));
      }
    }
    const bench::CostFit fit = Value(bench::FitCosts(entries));
    CHECK((fit.error_before > 0.03) == changed);
    CHECK(fit.error_after < 0.005);
  }
}

}  // namespace
}  // namespace hone::test
