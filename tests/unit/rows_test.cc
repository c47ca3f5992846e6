// What the rows family plans, and its kernels for the CPU.
#include <set>

#include "tests/support/hopper.h"
#include "tests/support/random_rows.h"
#include "tuning/text.h"

namespace hone::test {
namespace {

TEST_CASE("A row operation's label and its stored problem each give their key back") {
  const Subject subject = Value(OnHopper(
      GENERATE("layernorm rows=3 cols=5 weight=true bias=true eps=1E-3",
               "reduce fn=argmax rows=1 cols=9 dtype=f16", "rmsnorm rows=2 cols=1 eps=1e-6",
               "batchnorm rows=4 cols=6 dtype=bf16 weight=true eps=0.5 channels=first")));
  CHECK(subject.label() == Containing{" rows="});
  CHECK(Value(OnHopper(subject.label())).key().id() == subject.key().id());
  CHECK(Value(OnHopper(subject.problem())).key().id() == subject.key().id());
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
        {"batchnorm f32[2,3] f32[3]", "a mean and a variance"},
        {"batchnorm f32[3] f32[3] f32[3]", "2 dimensions"},
        {"batchnorm f16[2,3] f32[3] f16[3]", "variance: "},
        {"batchnorm channels=first f32[2,3,4] f32[4] f32[4]", "mean: "},
        {"batchnorm f32[2,3]:[1,2] f32[3] f32[3]", "not row-major"}}) {
    CHECK_ERROR(OnHopper(problem), kInvalidArgument, cause);
  }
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

TEST_CASE("The GPU's property test draws every team for maps and for reductions") {
  std::set<std::pair<std::string, bool>> drawn;
  for (const auto& [subject, strategies] : RandomRowCases(Gpu())) {
    for (const v1::Strategy& strategy : strategies)
      drawn.emplace(strategy.name(), subject.problem().operation() == "reduce");
  }
  CHECK(drawn.size() == 10);
}

TEST_CASE("The CPU is right on random rows") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const Subject subject = rig.SubjectOf(RandomRows(dice, 20'000));
    rig.Verify({{subject, StrategiesOf(subject)}});
  }
}

TEST_CASE("The CPU is right on random batch normalisations") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 100; ++seed) rig.Verify({RandomBatchNorm(seed, rig.environment())});
}

}  // namespace
}  // namespace hone::test
