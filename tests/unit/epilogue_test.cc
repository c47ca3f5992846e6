#include "tests/support/hopper.h"
#include "tests/support/random_epilogue.h"
#include "tests/support/random_inputs.h"
#include "tests/support/rig.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

v1::Problem Fusing(const std::string& problem, const std::string& epilogue) {
  v1::Problem parsed = Value(ParseProblem(problem));
  (*parsed.mutable_attributes())["epilogue"] = epilogue;
  return parsed;
}

StatusOr<ProblemInstance> FusingOnHopper(const std::string& problem, const std::string& epilogue) {
  static const Registry kRegistry = BuiltinFamilies();
  return kRegistry.Find(Fusing(problem, epilogue), Gpu());
}

std::set<std::string> KindsOf(const ProblemInstance& instance) {
  std::set<std::string> names;
  for (const v1::Strategy& strategy : StrategiesOf(instance)) names.insert(strategy.name());
  return names;
}

TEST_CASE("Each strategy of the CPU is right with random epilogues") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (const v1::Problem& problem : RandomlyFused(48, 40)) {
    INFO(ProblemText(problem));
    const ProblemInstance instance = rig.InstanceOf(problem);
    rig.Verify({EachKind(instance)});
    CHECK(rig.InstanceOf(Value(ParseProblem(instance.label()))).key().id() == instance.key().id());
  }
}

TEST_CASE("An epilogue's check is tight where the expression is tame") {
  const auto [right, wrong] = GENERATE(table<std::string, std::string>({
      {"exp(acc)", "exp(acc*1.001)"},
      {"1/acc", "1.001/acc"},
      {"where(acc>0.5,bias,0)", "where(acc>0.51,bias,0)"},
      {"acc*rsqrt(bias-0.5)", "acc*rsqrt(bias-0.499)"},
      {"acc*1e-20", "acc*1.001e-20"},
      {"acc+skip", "bf16(acc)+skip"},
      {"acc,tanh(acc)", "acc,erf(acc)"},
  }));
  const std::string problem =
      GENERATE("matmul m=60 n=50 k=40", "conv n=6 c=4 size=9x9 k=8 filter=3");
  const int64_t slab_bytes = GENERATE(as<int64_t>(), 1 << 30, 1 << 14);
  Rig rig(v1::DEVICE_KIND_CPU);
  const auto verdict = [&, right = right](const std::string& epilogue) {
    const ProblemInstance instance = rig.InstanceOf(Fusing(problem, epilogue));
    return rig.Open(rig.InstanceOf(Fusing(problem, right)), slab_bytes)
        ->Verify(rig.Load(instance, StrategiesOf(instance).at(0)));
  };
  INFO(problem << ' ' << right);
  REQUIRE_OK(verdict(right));
  CHECK_ERROR(verdict(wrong), kDataLoss, "differ from the reference");
}

TEST_CASE("Spaces in an epilogue leave its key as it is") {
  const std::string problem = "matmul m=8 n=8 k=8";
  CHECK(Value(FusingOnHopper(problem, " h = acc + bias;\n gelu(h), h")).key().id() ==
        Value(FusingOnHopper(problem, "h=acc+bias;gelu(h),h")).key().id());
}

TEST_CASE("Libraries and patches are candidates for the epilogues that they can do") {
  const std::string product = "matmul m=512 n=512 k=512 dtype=bf16";
  CHECK(KindsOf(Value(FusingOnHopper(product, "relu(bias+acc)"))).contains("cublaslt"));
  for (const char* epilogue : {"relu(acc)+bias", "relu(acc+bias),acc", "acc+acc", "2*acc"})
    CHECK(!KindsOf(Value(FusingOnHopper(product, epilogue))).contains("cublaslt"));

  const std::string layer = "conv n=8 c=64 size=14x14 k=64 filter=3 groups=64 dtype=f16";
  CHECK(KindsOf(Value(FusingOnHopper(layer, "silu(acc+bias)"))).contains("cudnn"));
  CHECK(!KindsOf(Value(FusingOnHopper(layer, "silu(acc+skip)"))).contains("cudnn"));
  CHECK(KindsOf(Value(FusingOnHopper(layer, "min(acc*bias,6)"))).contains("patch"));
  for (const char* epilogue : {"acc+skip", "acc,-acc", "where(acc>0,acc,0)"})
    CHECK(!KindsOf(Value(FusingOnHopper(layer, epilogue))).contains("patch"));
}

TEST_CASE("An epilogue that does not fit is refused with its cause") {
  const std::string product = "matmul f32[4,6] f32[6,5]";
  const std::string layer = "conv channels=first f32[2,3,5] f32[4,3,1]";
  std::string endless = "acc";
  for (int i = 0; i < 40; ++i) endless += fmt::format("+{}", i);
  const std::vector<std::array<std::string, 3>> mistakes = {
      {product, "", "epilogue: it ends where a value should follow"},
      {product, "acc +", "it ends where a value should follow"},
      {product, "acc; }", "a value gets a name"},
      {product, "h = acc; h = 1; h", "h is in use already"},
      {product, "swish(acc)", "swish is unknown; the functions are relu, gelu,"},
      {product, "max(acc)", "max takes 2 values"},
      {product, "acc ** 2", "the signs are"},
      {product, "acc if acc > 0 else 0", "use where(c, x, y)"},
      {product, "acc, acc, acc, acc", "more than 3 outputs"},
      {product, "l+m+n+o+p+q+r+s+t+u+v", "more than 10 inputs"},
      {product, endless, "more than 60 different values"},
      {product, "acc + a", "the name a is kept for the factors"},
      {product, "acc + skip", "its input skip is not given"},
      {product + " f32[5]", "relu(ac)", "no output uses acc"},
      {product, "acc > 0 ? 1 : 0", "use where(c, x, y)"},
      {product, "0 < acc < 1", "write x < y < z as"},
      {"matmul m=4 n=4 k=4 bias=true", "acc + bias", "bias: with an epilogue"},
      {product, "f16(acc)", "the first output of a product of f32 cannot be f16"},
      {product + " f32[5]", "acc", "at most 2 inputs"},
      {product + " f32[4]", "acc + skip", "skip: f32[4] does not broadcast"},
      {product + " i32[5]", "acc + skip", "skip: it is i32, and must be f16, bf16 or f32"},
      {product + " -> f32[4,5] f32[4,5]", "acc, f16(acc)", "output 2"},
      {product + " -> f32[4,5] f32[4,5]", "acc", "it gives 1 output, not 2"},
      {product + " activation=relu", "acc", "activation: with an epilogue, write it there"},
      {"matmul i8[4,6] i8[6,5]", "acc", "need scales"},
      {"conv f32[2,5,5,3] f32[4,1,1,3] f32[5,4]", "acc + skip", "skip: one stride must walk"},
      {layer + " f32[5]", "acc + skip", "does not broadcast"},
      {layer, "f16(acc)", "the first output is f32 here, and cannot be f16"},
      {layer + " pass=wgrad", "acc", "a gradient has none"},
  };
  for (const auto& [problem, epilogue, cause] : mistakes) {
    INFO(problem << ' ' << epilogue);
    CHECK_ERROR(FusingOnHopper(problem, epilogue), kInvalidArgument, cause);
  }
}

}  // namespace
}  // namespace hone::test
