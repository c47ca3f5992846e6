// What the rows family plans, and its kernels for the CPU.
#include <array>
#include <cmath>
#include <set>

#include "kernels/common/attributes.h"
#include "tests/support/hopper.h"
#include "tests/support/random_inputs.h"
#include "tests/support/random_refusals.h"
#include "tests/support/random_rows.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

TEST_CASE("A row operation's label and its stored problem each give their key back") {
  const ProblemInstance instance = Value(OnHopper(
      GENERATE("layernorm rows=3 cols=5 weight=true bias=true eps=1E-3",
               "reduce fn=argmax rows=1 cols=9 dtype=f16", "rmsnorm rows=2 cols=1 eps=1e-6",
               "layernorm rows=3 cols=5 dtype=f16 statistics=true",
               "rmsnorm rows=3 cols=5 statistics=true", "batchnorm rows=4 cols=6 statistics=true",
               "rmsnorm rows=3 cols=5 weight=true residual=true statistics=true",
               "cross_entropy rows=3 cols=5 dtype=bf16 ignore_index=-1",
               "layernorm_backward rows=3 cols=5 dtype=f16 weight=true",
               "batchnorm rows=4 cols=6 dtype=bf16 weight=true eps=0.5 channels=first")));
  CHECK(instance.label() == Containing{" rows="});
  CHECK(Value(OnHopper(instance.label())).key().id() == instance.key().id());
  CHECK(Value(OnHopper(instance.problem())).key().id() == instance.key().id());
}

TEST_CASE("A bad row operation is refused with its cause") {
  for (const auto& [problem, cause] :
       {std::pair("reduce rows=2 cols=3", "fn is needed"),
        {"reduce fn=prod rows=2 cols=3", "fn: 'prod'"},
        {"reduce fn=max rows=2 cols=0", "cols: an empty row"},
        {"softmax rows=2", "cols is needed"},
        {"softmax rows=2 cols=3 eps=1", "eps: unknown attribute"},
        {"softmax rows=2 cols=3 dtype=i8", "f16, bf16, f32 or f64"},
        {"layernorm rows=2 cols=3 bias=true", "weight=true"},
        {"layernorm rows=2 cols=3 eps=-1", "eps: '-1'"},
        {"l2norm rows=2 cols=3 statistics=true", "statistics: unknown attribute"},
        {"rmsnorm rows=2 cols=3 statistics=yes", "statistics: 'yes'"},
        {"rmsnorm rows=2 cols=0 statistics=true", "an empty row has no statistics"},
        {"rmsnorm statistics=true f16[2,3] -> f16[2,3] f16[2]", "it must be f32[2]"},
        {"rmsnorm statistics=true f32[2,3] -> f32[2,3] f32[2]:[2]", "not row-major"},
        {"layernorm statistics=true f32[2,3] -> f32[2,3] f32[2]", "it gives 3 outputs"},
        {"batchnorm rows=0 cols=3 statistics=true", "an empty x has none"},
        {"rmsnorm roles=residual f32[2,3] f32[2,3]:[1,2]", "needs the strides of"},
        {"cross_entropy f32[2,3] f32[2]", "target: "},
        {"cross_entropy rows=2 cols=0", "no loss"},
        {"cross_entropy rows=2 cols=3 ignore_index=x", "not a whole number"},
        {"layernorm_backward f16[2,3] f16[2,3] f16[2] f32[2]", "mean: "},
        {"rmsnorm_backward rows=0 cols=3", "not empty"},
        {"batchnorm f32[2,3] f32[3]", "variance is missing"},
        {"batchnorm f32[3] f32[3] f32[3]", "2 dimensions"},
        {"batchnorm f16[2,3] f32[3] f16[3]", "variance: "},
        {"batchnorm channels=first f32[2,3,4] f32[4] f32[4]", "mean: "},
        {"batchnorm f32[2,3]:[1,2] f32[3] f32[3]", "not row-major"}}) {
    CHECK_ERROR(OnHopper(problem), kInvalidArgument, cause);
  }
}

TEST_CASE("A norm without statistics has one key, and with them another") {
  const std::string problem = GENERATE("layernorm rows=2 cols=3", "batchnorm rows=2 cols=3");
  const auto id = [&](const char* more) { return Value(OnHopper(problem + more)).key().id(); };
  CHECK(id(" statistics=false") == id(""));
  CHECK(id(" statistics=true") != id(""));
}

TEST_CASE("A norm's statistics are its mean and its inverse deviation") {
  Rig rig(v1::DEVICE_KIND_CPU);
  std::array<float, 2> x = {1, 7};
  std::array<float, 2> variance = {0, 9};
  std::array<float, 2> y{};
  std::array<float, 2> mean{};
  std::array<float, 2> rstd{};
  const auto run = [&](const char* problem, std::vector<void*> tensors) {
    const ProblemInstance instance = rig.InstanceOf(Value(ParseProblem(problem)));
    REQUIRE_OK(rig.Load(instance, instance.MakeSpace()[0]).Launch(tensors, nullptr, nullptr));
  };
  run("layernorm eps=7 statistics=true f32[1,2]@4 -> f32[1,2]@4 f32[1]@4 f32[1]@4",
      {&x, &y, &mean, &rstd});
  CHECK(mean[0] == 4);
  CHECK(rstd[0] == 0.25);
  run("rmsnorm eps=39 statistics=true f32[2]@4 -> f32[2]@4 f32[]@4", {&x, &y, &rstd});
  CHECK(rstd[0] == 0.125);
  run("batchnorm eps=16 statistics=true f32[1,2]@4 f32[2]@4 f32[2]@4 -> f32[1,2]@4 f32[2]@4 "
      "f32[2]@4",
      {&x, &x, &variance, &y, &mean, &rstd});
  CHECK(mean == x);
  CHECK(rstd == std::array{0.25F, 0.2F});
}

TEST_CASE("The first guess for a team grows with the row") {
  const auto team = [](const std::string& problem) {
    return Value(OnHopper(problem + " dtype=bf16")).MakeSpace()[0].name();
  };
  CHECK(team("softmax rows=999999 cols=8") == "thread");
  CHECK(team("softmax rows=32768 cols=128") == "warp");
  CHECK(team("softmax rows=4096 cols=8192") == "block");
  CHECK(team("softmax rows=16 cols=131072") == "cluster");
  CHECK(team("reduce fn=sum rows=1 cols=3000000000") == "split");
}

TEST_CASE("The GPU's property test draws every team for maps, reductions and statistics") {
  std::set<std::pair<std::string, bool>> drawn;
  std::set<std::string> with_statistics;
  for (const auto& [instance, strategies] : RandomRowCases(Gpu())) {
    for (const v1::Strategy& strategy : strategies) {
      drawn.emplace(strategy.name(), instance.problem().operation() == "reduce");
      if (instance.problem().outputs_size() > 1) with_statistics.insert(strategy.name());
    }
  }
  CHECK(drawn.size() == 10);
  CHECK(with_statistics.size() == 5);
}

TEST_CASE("The CPU is right on random rows") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const ProblemInstance instance = rig.InstanceOf(RandomRows(dice, 20'000));
    rig.Verify({{instance, OfferedStrategies(instance)}});
  }
}

TEST_CASE("The CPU is right on random batch normalisations") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 100; ++seed) rig.Verify({RandomBatchNorm(seed, rig.environment())});
}

TEST_CASE("The CPU is right on random backward passes of norms") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 60; ++seed) rig.Verify({RandomNormBackward(seed, rig.environment())});
}

// Every strategy's outputs must be the reference's to a few roundings of f32.
void CheckNorm(Rig& rig, const std::string& problem, const std::vector<Elements>& inputs) {
  Specimen specimen(rig, Value(ParseProblem(problem)), inputs);
  const std::vector<Elements> expected = specimen.ReferenceOutputs();
  for (const v1::Strategy& strategy : specimen.Strategies()) {
    const std::vector<Elements> found = specimen.OutputsOf(strategy);
    for (size_t output = 0; output < found.size(); ++output) {
      INFO(problem << " by " << StrategyText(strategy) << ", output " << output << ", x "
                   << inputs[0][0]);
      double largest = 0;
      for (const double element : expected[output]) largest = std::max(largest, std::abs(element));
      CHECK(std::ranges::equal(found[output], expected[output], [&](double a, double b) {
        return std::abs(a - b) <= 0x1p-19 * largest;
      }));
    }
  }
}

TEST_CASE("The CPU's layer norm of a constant row is zero") {
  Rig rig(v1::DEVICE_KIND_CPU);
  CheckConstantRows(rig, GENERATE("f16", "bf16", "f32", "f64"));
}

TEST_CASE("The CPU's norms are accurate whatever a row's mean and size") {
  Rig rig(v1::DEVICE_KIND_CPU);
  Dice dice(0);
  for (const auto& [mean, spread] : {std::pair(100.0, 1.0),
                                     {-12345.678, 0.01},
                                     {1e7, 1.0},
                                     {3e7, 1.001},
                                     {1e25, 1e19},
                                     {1e19, 1e19},
                                     {2e37, 1e37},
                                     {1e-25, 1e-25},
                                     {1e-20, 1e-26}}) {
    for (const int64_t columns : {5, 300, 5001}) {
      Elements x = RandomElements(dice, columns);
      for (double& element : x) element = mean + element * spread;
      for (const char* norm :
           {"layernorm statistics=true", "layernorm eps=1e-70 statistics=true",
            "rmsnorm statistics=true", "rmsnorm eps=0", "l2norm", "l2norm eps=0"})
        CheckNorm(rig, fmt::format("{} rows=1 cols={}", norm, columns), {x});
      CheckNorm(rig, fmt::format("batchnorm rows={} cols=1", columns), {x, {mean}, {2}});
    }
  }
}

TEST_CASE("A type that kernels cannot read is refused by name") {
  for (const std::string dtype : {"i16", "i64", "u8", "u16", "u32", "u64", "bool"}) {
    for (const char* problem : {"matmul m=2 n=2 k=2", "conv c=2 size=4 k=2 filter=3",
                                "knn queries=1 n=2 dim=2 k=1", "distances queries=1 n=2 dim=2",
                                "reduce fn=max rows=2 cols=2", "batchnorm rows=2 cols=2"})
      CHECK_ERROR(OnHopper(fmt::format("{} dtype={}", problem, dtype)), kInvalidArgument, dtype);
    if (dtype == "i64") continue;  // A family may take indices.
    v1::Problem forgotten;
    *forgotten.add_inputs() = Value(Canonical(MakeTensor(Value(ParseDType(dtype)), {2})));
    CHECK_ERROR(CheckElementTypes(forgotten), kInvalidArgument, "no type " + dtype);
  }
}

}  // namespace
}  // namespace hone::test
