#include "tests/support/hopper.h"
#include "tests/support/random_siblings.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

TEST_CASE("The CPU is right on random sibling products") {
  Rig rig(v1::DEVICE_KIND_CPU);
  Dice dice(0);
  for (int i = 0; i < 40; ++i) {
    const ProblemInstance instance = rig.InstanceOf(RandomSiblings(dice, 80));
    rig.Verify({{instance, StrategiesOf(instance)}});
    CHECK(rig.InstanceOf(Value(ParseProblem(instance.label()))).key().id() == instance.key().id());
  }
}

TEST_CASE("Sibling products are one launch that needs no copy of their weights") {
  const std::string rows = GENERATE("8", "4096");
  const std::string weights =
      GENERATE("bf16[4096,4096]:[1,4096] bf16[4096,1024]:[1,4096] bf16[4096,1024]:[1,4096]",
               "bf16[4096,768] bf16[4096,768] bf16[768] bf16[768]",
               "bf16[4096,14336]:[1,4096] bf16[4096,14336]:[1,4096] gate=silu");
  const ProblemInstance instance =
      Value(OnHopper(fmt::format("matmuls bf16[{},4096] {}", rows, weights)));
  const v1::Plan plan = Value(instance.Plan(instance.MakeSpace()[0]));
  CHECK(plan.steps_size() == 1);
  CHECK(plan.workspace_bytes() < 20 << 20);  // Partial sums.
}

TEST_CASE("Sibling products that do not fit are refused with the cause") {
  const auto [problem, cause] = GENERATE(table<std::string, std::string>({
      {"f32[4,8] f32[8,2]", "two or three"},
      {"f32[4,8] f32[8,2] f32[8,2] f32[2]", "two or three"},
      {"f32[4,8] f32[8,2] f32[9,2]", "f32[9,2]"},
      {"f32[4,8] f32[8,2] f32[8,3] gate=silu", "f32[8,3]"},
      {"f32[4,8] f32[8,2] f32[8,2] gate=swish", "gate"},
      {"i8[4,8] i8[8,2] i8[8,2]", "f16, bf16 or f32"},
  }));
  CHECK_THAT(MessageOf(OnHopper("matmuls " + problem).status()), Catch::Contains(cause));
}

}  // namespace
}  // namespace hone::test
