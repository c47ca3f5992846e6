// What the matmul family plans, as far as no GPU is needed to tell.
#include <set>

#include "kernels/device/portable/geometry.h"
#include "server/resolve/answer.h"
#include "tests/support/hopper.h"
#include "tests/support/random_matmul.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

v1::Problem WithInputs(const std::string& attributes, const std::vector<v1::Tensor>& inputs) {
  v1::Problem problem = Value(ParseProblem("matmul " + attributes));
  problem.mutable_inputs()->Assign(inputs.begin(), inputs.end());
  return problem;
}

TEST_CASE("A label and a stored problem each give their key back") {
  const ProblemInstance instance = Value(OnHopper(
      GENERATE("matmul m=4 n=6 k=8 dtype=bf16 layout=tn bias=true activation=gelu alpha=2 beta=0.5",
               "matmul m=4 n=6 k=8 batch=3 dtype=fp8 scales=row out_dtype=f32 bias=true",
               "matmul m=4 n=1 k=8 dtype=i8 layout=nt only=simple", "matmul m=4 n=6 k=8 dtype=e5m2",
               "matmul m=1 n=6 k=8 tf32=true activation=none")));
  CHECK(instance.label().starts_with("matmul m="));
  CHECK(Value(OnHopper(instance.label())).key().id() == instance.key().id());
  CHECK(Value(OnHopper(instance.problem())).key().id() == instance.key().id());
}

TEST_CASE("Alpha and beta are in the answer and not in the key") {
  const ProblemInstance instance = Value(OnHopper("matmul m=8 n=8 k=8 alpha=3 beta=-0.5"));
  CHECK(Value(OnHopper("matmul m=8 n=8 k=8 beta=7")).key().id() == instance.key().id());
  const v1::Plan plan = Value(server::DefaultAnswer(instance, {})).plan();
  REQUIRE(plan.scalars_size() == 2);
  CHECK(ValueOf<double>(plan.scalars(0).value().data()) == 3);
  CHECK(ValueOf<double>(plan.scalars(1).value().data()) == -0.5);
}

TEST_CASE("A bad term is refused with its cause") {
  const std::string sizes = "matmul m=2 n=3 k=4 ";
  for (const auto& [attributes, cause] : {std::pair("activation=tanh", "none, relu, gelu"),
                                          {"alpha=two", "alpha"},
                                          {"dtype=i8 alpha=0.5", "alpha"},
                                          {"dtype=i8 activation=silu", "only relu"},
                                          {"out_dtype=f16", "cannot be f16"},
                                          {"scales=row", "fp8 and i8"},
                                          {"bias=yes", "true, false"},
                                          {"only=fast", "hopper, gemv"},
                                          {"dtype=u8", "not u8"}}) {
    CHECK_ERROR(OnHopper(sizes + attributes), kInvalidArgument, cause);
  }
  const v1::Tensor square = MakeTensor(v1::DTYPE_F32, {4, 4});
  const v1::Tensor fp8 = MakeTensor(v1::DTYPE_F8E4M3, {4, 4});
  CHECK_ERROR(OnHopper(WithInputs("beta=1", {square, square})), kInvalidArgument, "one more input");
  CHECK_ERROR(OnHopper(WithInputs("", {square, square, square, square})), kInvalidArgument,
              "at most 3 inputs here, not 4: a, b, bias");
  CHECK_ERROR(OnHopper(WithInputs("", {fp8, fp8})), kInvalidArgument, "scales");
  CHECK_ERROR(OnHopper(WithInputs("", {square, square, fp8})), kInvalidArgument,
              "the bias: it is f8e4m3");
  CHECK_ERROR(OnHopper(WithInputs("", {square, square, MakeTensor(v1::DTYPE_F32, {3})})),
              kInvalidArgument, "does not broadcast");
}

TEST_CASE("A problem can be restricted to some values of a kernel's parameters") {
  const std::string product = "matmul m=512 n=512 k=512 dtype=f16 only=";
  const auto strategies =
      StrategiesOf(Value(OnHopper(product + "portable,loading=strided,vector=4,overlap=1")));
  CHECK(strategies.size() > 10);
  for (const v1::Strategy& strategy : strategies) {
    CHECK(strategy.words().at("loading") == "strided");
    CHECK(ParameterOf(strategy, "vector") == 4);
  }
  CHECK(StrategiesOf(Value(OnHopper(product + "hopper,tile_m=7"))).empty());
  CHECK_ERROR(OnHopper(product + "hopper,tile_m"), kInvalidArgument, "parameter=value");
}

TEST_CASE("A batch takes as few launches as its strides allow") {
  const auto of = [](const std::vector<int64_t>& a, const std::vector<int64_t>& b) {
    return Value(
        OnHopper(WithInputs("", {MakeTensor(v1::DTYPE_F16, a), MakeTensor(v1::DTYPE_F16, b)})));
  };
  CHECK(of({16, 1, 64}, {64, 32}).sizes() == std::vector<int64_t>{1, 16, 32, 64});
  CHECK(of({2, 3, 5, 64}, {2, 3, 64, 32}).sizes() == std::vector<int64_t>{6, 5, 32, 64});
  const ProblemInstance crossed = of({2, 1, 5, 64}, {7, 64, 32});
  CHECK(crossed.sizes() == std::vector<int64_t>{7, 5, 32, 64});
  CHECK(Value(crossed.Plan(crossed.MakeSpace()[0])).loops(0).count() == 2);
}

TEST_CASE("Sizes beyond a kernel's indices are refused before any launch") {
  const ProblemInstance instance =
      Value(OnHopper(GENERATE("matmul m=8 n=8 k=3000000000 dtype=bf16 layout=nt",
                              "matmul m=8 n=3000000000 k=8 dtype=bf16 layout=nt")));
  const ProblemInstance small = Value(OnHopper("matmul m=8 n=8 k=64 dtype=bf16 layout=nt"));
  for (const v1::Strategy& strategy : StrategiesOf(small))
    CHECK(instance.Plan(strategy).ok() == (strategy.name() == "simple"));
}

TEST_CASE("Unaligned rows are packed and there is a kernel for callers with no workspace") {
  const ProblemInstance instance =
      Value(OnHopper("matmul m=4097 n=4095 k=4093 dtype=bf16 layout=nt"));
  const v1::Plan best = Value(instance.Plan(instance.MakeSpace()[1]));
  REQUIRE(best.steps_size() == 2);
  CHECK(best.steps(1).kernel().function() == "hone_matmul_hopper");
  v1::Constraints constraints;
  constraints.set_max_workspace_bytes(0);
  CHECK(Value(server::DefaultAnswer(instance, constraints)).strategy().name() == "portable");
}

TEST_CASE("The GPU's property test draws every loader and schedule") {
  std::set<std::string> drawn;
  for (const auto& [instance, strategies] : RandomProducts(Gpu())) {
    for (const v1::Strategy& strategy : strategies) {
      drawn.insert(strategy.name() + " " + NumpyName(instance.problem().inputs(0).dtype()));
      for (const auto& [name, value] : strategy.parameters())
        drawn.insert(fmt::format("{}={}", name, value));
      if (strategy.name() != "portable") continue;
      const auto& words = strategy.words();
      for (const char* factor : {"transfer_a", "transfer_b"}) {
        drawn.insert(fmt::format("{} {} {}", words.at("loading"), words.at(factor),
                                 ParameterOf(strategy, "vector")));
      }
    }
  }
  std::vector<std::string> wanted = {"swap=1",      "ping_pong=1", "stream_k=1",  "stream_k=2",
                                     "cluster_m=4", "cluster_n=4", "cluster_k=3", "cluster_k=8",
                                     "pack=1",      "pack=2",      "pack=3",      "overlap=1"};
  for (const char* loading : {"cyclic", "strided", "tilewise"}) {
    for (const char* transfer : {"plain", "async", "tma"}) {
      for (const int vector : {4, 8, 16})
        wanted.push_back(fmt::format("{} {} {}", loading, transfer, vector));
    }
  }
  for (const char* kernel : {"hopper", "gemv", "portable"}) {
    for (const char* type :
         {"float16", "bfloat16", "float32", "int8", "float8_e4m3fn", "float8_e5m2"})
      wanted.push_back(fmt::format("{} {}", kernel, type));
  }
  std::erase_if(wanted, [&](const std::string& feature) { return drawn.contains(feature); });
  CAPTURE(wanted);
  CHECK(wanted.empty());
}

TEST_CASE("An order visits each tile once and a divisor divides") {
  for (const auto& [rows, columns, group] :
       {std::tuple(1, 1, 8), {7, 5, 3}, {8, 3, 4}, {2, 9, 8}}) {
    const auto order = TileOrder::Of(rows, columns, 3, group);
    std::set<std::tuple<int, int, int>> seen;
    for (u32 i = 0; i < order.size; ++i) {
      const Tile tile = order[i];
      if (tile.row < rows && tile.column < columns && tile.batch < 3)
        seen.emplace(tile.row, tile.column, tile.batch);
    }
    CHECK(std::ssize(seen) == int64_t{3} * rows * columns);
  }
  for (const u32 d : {1U, 2U, 3U, 7U, 641U, 65537U, 0x7fffffffU, 0x80000000U}) {
    for (const u32 n : {0U, 1U, d - 1, 0x7fffffffU / d * d, 0x7ffffffeU, 0x7fffffffU})
      CHECK(n / Divisor::Of(d) == n / d);
  }
}

TEST_CASE("A loading strategy fills each vector of a stage once or says why it cannot") {
  using portable::Loading;
  const portable::Reading reading{
      .stage = {GENERATE(16U, 64U, 256U), GENERATE(64U, 128U, 512U), GENERATE(true, false)},
      .loading = GENERATE(Loading::kCyclic, Loading::kStrided, Loading::kTilewise),
      .transfer = portable::Transfer::kAsync,
      .vector_bytes = GENERATE(4U, 16U),
      .precomputed = true,
      .warps = GENERATE(2U, 8U)};
  CHECK(reading.Refusal(2, false) == Containing{"aligned"});
  CHECK(reading.Refusal(16, true) == Containing{"convert"});
  if (reading.Refusal(16, false) != nullptr) return;
  std::multiset<u32> offsets;
  for (u32 thread = 0; thread < 32 * reading.busy_warps(); ++thread) {
    for (u32 task = 0; task < reading.tasks(); ++task) {
      const portable::Spot spot = reading.SpotOf(thread, task);
      if (spot.line < reading.stage.lines && spot.byte < reading.stage.line_bytes)
        offsets.insert(reading.stage.Offset(spot.line, spot.byte));
    }
  }
  CHECK(offsets.size() * reading.vector_bytes ==
        size_t{reading.stage.lines} * reading.stage.line_bytes);
  CHECK(std::ranges::adjacent_find(offsets) == offsets.end());
  CHECK(*offsets.rbegin() + reading.vector_bytes <= reading.stage.bytes());
}

}  // namespace
}  // namespace hone::test
