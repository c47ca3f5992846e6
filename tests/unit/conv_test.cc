// What the conv family plans, and its kernels for the CPU.
#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "tests/support/hopper.h"
#include "tests/support/random_conv.h"
#include "tests/support/random_inputs.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

// The kernels that the best of our own guesses launches.
std::string KernelsOf(const std::string& problem) {
  const ProblemInstance instance = Value(OnHopper(problem));
  const auto own = [](const v1::Strategy&, const v1::Plan& plan) {
    return plan.steps(0).has_kernel();
  };
  const v1::Plan plan = Value(instance.Plan(instance.BestGuess(own).value_or(v1::Strategy())));
  std::string names;
  for (const v1::Step& step : plan.steps()) names += " " + step.kernel().function().substr(5);
  return names;
}

TEST_CASE("A convolution's label and its stored problem each give their key back") {
  const ProblemInstance instance = Value(OnHopper(
      GENERATE("conv n=2 c=6 size=9x7 k=4 filter=3x2 stride=2x1 pad=1 groups=2 dtype=bf16",
               "conv c=3 size=50 k=5 filter=4 dilation=3 bias=true activation=relu channels=first",
               "conv pass=dgrad n=2 c=3 size=8x8x8 k=5 filter=3 stride=2 tf32=true",
               "conv pass=wgrad n=2 c=3 size=8x8 k=5 filter=3 stride=2 only=simple")));
  CHECK(instance.label().starts_with("conv n="));
  CHECK(Value(OnHopper(instance.label())).key().id() == instance.key().id());
  CHECK(Value(OnHopper(instance.problem())).key().id() == instance.key().id());
}

TEST_CASE("A convolution has one key however it is spelled") {
  CHECK(
      Value(OnHopper("conv c=4 size=8x8 k=4 filter=3 stride=2")).key().id() ==
      Value(OnHopper("conv n=1 c=4 size=8,8 k=4 filter=3x3 stride=2x2 pad=0 groups=1 pass=forward"))
          .key()
          .id());
}

TEST_CASE("A library's version is only in the keys of families that call it") {
  v1::Environment other = Gpu();
  (*other.mutable_versions())["cudnn"] = "9.0.0";
  const auto is_shared = [&](const char* text) {
    const v1::Problem problem = Value(ParseProblem(text));
    return Value(BuiltinFamilies().Find(problem, other)).key().id() ==
           Value(OnHopper(problem)).key().id();
  };
  CHECK(is_shared("matmul m=4 n=4 k=4"));
  CHECK(!is_shared("conv c=4 size=8 k=4 filter=3"));
}

TEST_CASE("Impossible geometry is refused with the field's name") {
  for (const auto& [attributes, cause] :
       {std::pair("size=4x4 filter=3x7 pad=1", "filter: it spans 7 on axis 2"),
        {"size=4x4 filter=3 dilation=2", "filter: it spans 5 on axis 1"},
        {"size=4x4 filter=3 groups=4", "groups:"},
        {"size=4x4 filter=3 groups=0", "groups:"},
        {"size=4x4 filter=3 stride=0", "stride:"},
        {"size=4x4 filter=3 pad=-1", "pad:"},
        {"size=4x4 filter=3 dilation=1x1x1", "dilation:"},
        {"size=4x4 filter=0", "filter:"},
        {"size=4x4x4x4 filter=1", "size:"},
        {"size=70000x70000 filter=1", "size:"},
        {"size=4x4", "filter are needed"},
        {"size=4x4 filter=3 pass=back", "pass:"},
        {"size=4x4 filter=3 pass=dgrad activation=relu", "activation:"},
        {"size=4x4 filter=3 dtype=i8", "f16, bf16, f32 or f64"},
        {"size=4x4 filter=3 padding=1", "padding: unknown attribute"}}) {
    CHECK_ERROR(OnHopper(std::string("conv c=6 k=8 ") + attributes), kInvalidArgument, cause);
  }
}

TEST_CASE("Each kind of layer is first given the kernel that was made for it") {
  const std::string layer = "conv n=32 size=56x56 dtype=f16 ";
  CHECK(KernelsOf(layer + "c=256 k=256 filter=3") == " conv_hopper");
  const ProblemInstance pointwise = Value(OnHopper(layer + "c=256 k=256 filter=1"));
  v1::Plan plain = Value(pointwise.Plan(pointwise.MakeSpace()[1]));
  CHECK(ModulesOf(plain).at(0)->constants().at("A_PART").starts_with("MatrixOperand"));
  for (const char* thin :
       {"c=3 k=64 filter=7 stride=2", "c=128 k=3 filter=3", "c=96 k=96 filter=7 groups=96"})
    CHECK(KernelsOf(layer + thin).ends_with(" conv_patch"));
  CHECK(KernelsOf(layer + "c=256 k=256 filter=3 channels=first") ==
        " conv_transpose conv_transpose conv_hopper conv_transpose");
  CHECK(KernelsOf(layer + "c=256 k=256 filter=3 pass=dgrad") == " conv_transpose conv_hopper");
}

TEST_CASE("cuDNN's lesser suggestions go only to callers that may have its version") {
  const ProblemInstance instance = Value(OnHopper("conv c=8 size=8x8 k=8 filter=3 dtype=f16"));
  const auto serves = [&](int suggestion, const char* version) {
    v1::Constraints constraints;
    (*constraints.mutable_libraries()->mutable_versions())["cudnn"] = version;
    const v1::Strategy strategy =
        MakeStrategy(v1::STRATEGY_KIND_GPU, "cudnn", {{"suggestion", suggestion}});
    return CheckConstraints(Value(instance.Plan(strategy)), constraints).ok();
  };
  CHECK(serves(0, "9.0.0"));
  CHECK(serves(3, "9.19.0"));
  CHECK(serves(3, ""));
  CHECK(!serves(3, "9.0.0"));
}

TEST_CASE("The GPU's property test draws every reader of windows") {
  std::set<std::string> drawn;
  for (const auto& [instance, strategies] : RandomConvolutions(Gpu(), 0, 108)) {
    for (const v1::Strategy& strategy : strategies) {
      drawn.insert(
          fmt::format("{} {}d", strategy.name(), instance.problem().inputs(0).shape_size() - 2));
      if (strategy.name() == "patch")
        drawn.insert(fmt::format("slab={}", ParameterOf(strategy, "slab")));
      if (strategy.name() != "portable") continue;
      const auto& words = strategy.words();
      drawn.insert(words.at("loading") + " " + words.at("transfer_a"));
      drawn.insert(
          fmt::format("{} vector={}", words.at("loading"), ParameterOf(strategy, "vector")));
      drawn.insert(fmt::format("{} precomputed={}", words.at("loading"),
                               ParameterOf(strategy, "precomputed")));
    }
  }
  std::vector<std::string> wanted = {"slab=0", "slab=4", "slab=24"};
  for (const char* kernel : {"hopper", "patch", "portable", "simple"}) {
    for (const int rank : {1, 2, 3}) wanted.push_back(fmt::format("{} {}d", kernel, rank));
  }
  for (const char* loading : {"cyclic", "strided", "tilewise"}) {
    for (const char* choice :
         {"plain", "async", "vector=4", "vector=8", "vector=16", "precomputed=0", "precomputed=1"})
      wanted.push_back(fmt::format("{} {}", loading, choice));
  }
  std::erase_if(wanted, [&](const std::string& feature) { return drawn.contains(feature); });
  CAPTURE(wanted);
  CHECK(wanted.empty());
}

TEST_CASE("The CPU is right on random convolutions") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const ProblemInstance instance = rig.InstanceOf(RandomConv(dice, 64, 16));
    rig.Verify({DefaultAndRandom(dice, instance)});
  }
}

TEST_CASE("A NaN or an infinity spoils only its own outputs of a convolution on the CPU") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int part = 0; part < kSpreadParts; ++part) {
    DYNAMIC_SECTION(part) { CheckSpreadInConvolutions(rig, part); }
  }
}

TEST_CASE("An infinite weight that lies on padding leaves the bias and the activation to act") {
  Rig rig(v1::DEVICE_KIND_CPU);
  Specimen specimen(
      rig,
      Value(ParseProblem("conv c=2 size=2 k=2 filter=3 pad=1 groups=2 bias=true activation=relu")),
      {{1, 2, 3, 4}, {INFINITY, 1, 1, -1, -1, NAN}, {10, 20}});
  for (const v1::Strategy& strategy : specimen.Strategies())
    CHECK(fmt::format("{}", fmt::join(specimen.OutputsOf(strategy)[0], " ")) == "14 nan inf 14");
}

}  // namespace
}  // namespace hone::test
