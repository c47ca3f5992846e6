#include <set>

#include "kernels/product/grouping.h"
#include "tests/support/hopper.h"
#include "tests/support/random_served.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

void CheckOnCpu(Rig& rig, const v1::Problem& problem) {
  const ProblemInstance instance = rig.InstanceOf(problem);
  rig.Verify({{instance, StrategiesOf(instance)}});
  CHECK(rig.InstanceOf(Value(ParseProblem(instance.label()))).key().id() == instance.key().id());
}

TEST_CASE("The CPU is right on random quantised and grouped products") {
  Rig rig(v1::DEVICE_KIND_CPU);
  Dice dice(0);
  for (int i = 0; i < 90; ++i) CheckOnCpu(rig, RandomServedProduct(dice, 150, 200));
}

TEST_CASE("The CPU is right on random layers of experts") {
  Rig rig(v1::DEVICE_KIND_CPU);
  Dice dice(0);
  for (int i = 0; i < 40; ++i) CheckOnCpu(rig, RandomExperts(dice, 40, 130));
}

TEST_CASE("Served products keep their short spellings and have strategies on both kinds of GPU") {
  const std::string line = GENERATE(
      "matmul m=1 n=6144 k=4096 dtype=bf16 layout=nt weights=int4 group=128",
      "matmul m=2048 n=6144 k=4096 dtype=f16 layout=nt weights=int4 group=32 zeros=false bias=true",
      "matmul m=64 n=7168 k=2048 dtype=f8e4m3 layout=nt out_dtype=bf16 scales=block",
      "matmul m=4096 n=1536 k=2048 dtype=bf16 layout=nt experts=128",
      "experts tokens=1 hidden=2048 inner=768 experts=128 top=8 dtype=bf16",
      "experts tokens=512 hidden=2048 inner=768 experts=128 top=8 dtype=f16 weights=int4 group=64",
      "experts tokens=512 hidden=2048 inner=768 experts=128 top=8 dtype=bf16 weights=fp8");
  for (const int compute_capability : {80, 90}) {
    const ProblemInstance instance =
        Value(BuiltinFamilies().Find(Value(ParseProblem(line)), Gpu(compute_capability)));
    CHECK(instance.label() == line);
    const v1::Strategy best = instance.MakeSpace()[0];
    CHECK(best.name() != "simple");
    CHECK(Value(instance.Plan(best)).steps_size() <= (line.starts_with("matmul") ? 1 : 7));
  }
}

TEST_CASE("Checks route tokens unevenly, and never twice to one expert") {
  const std::vector<int> chosen = kernels::product::UnevenRouting(4096, 8, 128);
  std::vector<int> counts(128);
  for (auto own = chosen.begin(); own != chosen.end(); own += 8) {
    CHECK(std::set(own, own + 8).size() == 8);
    for (int i = 0; i < 8; ++i) ++counts.at(own[i]);
  }
  CHECK(std::ranges::max(counts) / 256.0 == Approx(4).margin(0.7));
}

TEST_CASE("Served products that do not fit are refused with the cause") {
  const auto [problem, cause] = GENERATE(table<std::string, std::string>({
      {"matmul bf16[4,256] u8[128,8]", "need their scales"},
      {"matmul bf16[4,256] u8[128,8] bf16[1,8]", "32, 64 or 128"},
      {"matmul bf16[4,256] u8[128,8] f16[2,8]", "must be bf16[2,8]"},
      {"matmul bf16[4,256] u8[128,8] bf16[2,8] u8[8,2]", "must be u8[2,8]"},
      {"matmul bf16[4,128] u8[128,8] bf16[2,8]", "128 columns against 256 rows"},
      {"matmul f32[4,256] u8[128,8] f32[2,8]", "f16 or bf16"},
      {"matmul m=1 n=8 k=100 dtype=f16 weights=int4", "must divide k"},
      {"matmul m=1 n=8 k=128 dtype=f16 group=32", "weights=int4"},
      {"matmul m=1 n=8 k=128 dtype=i8 scales=block", "for fp8"},
      {"matmul f16[4,8] f16[3,8,2] i64[3] roles=offsets", "must be i32[3]"},
      {"matmul f16[4,8] f16[8,2] i32[1] roles=offsets", "offsets"},
      {"experts tokens=1 hidden=8 inner=8 experts=2", "top"},
      {"experts tokens=1 hidden=64 inner=128 experts=2 top=1 weights=fp8", "multiples of 128"},
      {"experts f16[3,8] f32[3,2] f16[3,2] f16[4,12,8] f16[4,8,6]", "i32 or i64"},
      {"experts f16[3,8] i32[3,2] f16[3,2] f16[4,12,8] f16[4,6,8]", "must be f16[4,8,6]"},
      {"experts f16[3,128] i32[3,2] f16[3,2] fp8[4,256,128] fp8[4,128,128]", "needs its scales"},
  }));
  CHECK_THAT(MessageOf(OnHopper(problem).status()), Catch::Contains(cause));
}

}  // namespace
}  // namespace hone::test
