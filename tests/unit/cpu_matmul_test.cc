// The CPU's matmul kernels, run in this process on whatever instruction sets it has.
#include <cmath>
#include <random>

#include "kernels/device/element.h"
#include "kernels/launch/launcher.h"
#include "kernels/measure/probe.h"
#include "tests/support/hopper.h"
#include "tests/support/matmul.h"
#include "tests/support/random_inputs.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_refusals.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

constexpr char kUnwritten = '\x7f';

// This CPU, with enough threads that every count of them is offered.
v1::Environment ThisCpu() {
  v1::Environment cpu = DescribeCpu().environment();
  cpu.set_processors(6);
  return cpu;
}

// A copy of some bytes, `offset` from an aligned address, and between guards.
class Guarded {
 public:
  Guarded(std::string_view bytes, size_t offset)
      : memory_(bytes.size() + size_t{4} * kMaxAlignment, kUnwritten),
        start_(size_t{2} * kMaxAlignment + offset -
               reinterpret_cast<uintptr_t>(memory_.data()) % kMaxAlignment),
        size_(bytes.size()) {
    memory_.replace(start_, size_, bytes);
  }

  void* data() { return &memory_[start_]; }
  std::string bytes() const { return memory_.substr(start_, size_); }
  bool intact() const {
    return memory_.find_first_not_of(kUnwritten) >= start_ &&
           memory_.find_first_not_of(kUnwritten, start_ + size_) == std::string::npos;
  }

 private:
  std::string memory_;
  size_t start_;
  size_t size_;
};

std::string OutputOf(const ProblemInstance& instance, const v1::Strategy& strategy,
                     std::array<std::string_view, 2> inputs) {
  const Launcher launcher = Value(Loader({.functions = instance.code().host_functions})
                                      .Load(Value(instance.Plan(strategy)), {}));
  const auto tensors = TensorsOf(instance.problem());
  Guarded a(inputs[0], tensors[0]->alignment());
  Guarded b(inputs[1], tensors[1]->alignment());
  Guarded c(std::string(SpanBytes(*tensors[2]), kUnwritten), tensors[2]->alignment());
  Guarded workspace(std::string(launcher.workspace_bytes(), '\xff'), 0);  // NaNs.
  const std::array<void*, 3> buffers = {a.data(), b.data(), c.data()};
  REQUIRE_OK(launcher.Launch(buffers, workspace.data(), nullptr));
  CHECK(c.intact());
  CHECK(workspace.intact());
  return c.bytes();
}

// The best guess for each micro-kernel and count of threads.
std::vector<v1::Strategy> OneOfEachKind(const ProblemInstance& instance) {
  std::vector<v1::Strategy> strategies;
  std::set<std::tuple<std::string, int64_t, int64_t>> seen;
  for (const v1::Strategy& strategy : StrategiesOf(instance)) {
    if (seen.emplace(strategy.words().at("isa"), ParameterOf(strategy, "tile_m"),
                     ParameterOf(strategy, "threads"))
            .second)
      strategies.push_back(strategy);
  }
  return strategies;
}

TEST_CASE("Every CPU micro-kernel is right on random shapes and strides and blocks") {
  const int seed = GENERATE(range(0, 120));
  std::mt19937 random(seed);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  const auto dtype = static_cast<v1::DType>(v1::DTYPE_F16 + seed % 4);
  const auto matrix = [&](int64_t rows, int64_t columns) {
    const int64_t step = below(5) == 0 ? 2 : 1;
    v1::Tensor tensor = below(2) == 0
                            ? MakeTensor(dtype, {rows, columns}, {columns * step + below(4), step})
                            : MakeTensor(dtype, {rows, columns}, {step, rows * step + below(4)});
    tensor.set_alignment(ElementBytes(dtype) << below(4));
    return tensor;
  };
  const int64_t m = 1 + below(below(3) == 0 ? 14 : 110);
  const int64_t n = 1 + below(below(3) == 0 ? 14 : 150);
  const int64_t k = 1 + below(below(8) == 0 ? 600 : 40);
  const v1::Tensor a = matrix(m, k);
  const v1::Tensor b = matrix(k, n);
  const Matmul matmul(a, b, matrix(m, n));
  const ProblemInstance instance = Value(BuiltinFamilies().Find(matmul.problem(), ThisCpu()));

  std::string first;
  for (v1::Strategy strategy : OneOfEachKind(instance)) {
    if (below(2) == 0) (*strategy.mutable_parameters())["block_m"] = 1 + below(m);
    if (below(2) == 0) (*strategy.mutable_parameters())["block_k"] = 1 + below(50);
    v1::Strategy flipped = strategy;
    (*flipped.mutable_parameters())["pack_b"] ^= 1;
    std::set<std::string> reasons;
    if (below(2) == 0 && Accepts(instance, flipped, reasons)) strategy = flipped;
    INFO("seed " << seed << ": " << instance.label() << ": " << StrategyText(strategy));
    const std::string output = OutputOf(instance, strategy, matmul.inputs());
    if (first.empty()) CHECK(matmul.CountWrong(first = output) == 0);
    CHECK((output == first));
  }
}

TEST_CASE("The CPU is right on random types and terms and batches") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const ProblemInstance instance = rig.InstanceOf(RandomMatmul(dice, 70));
    rig.Verify({DefaultAndRandom(dice, instance)});
  }
}

#ifdef __aarch64__
using Half = __fp16;  // GCC 12 has no _Float16 there.
#else
using Half = _Float16;
#endif

TEST_CASE("Floats round to f16 as the compiler rounds them") {
  int wrong = 0;
  for (u32 leading = 0; leading < 1 << 20; ++leading) {
    for (const u32 last : {0, 1, 0xfff}) {  // At each tie, and on both sides of it.
      const auto x = std::bit_cast<float>(leading << 12 | last);
      F16 narrow{};
      Narrow(x, narrow);
      const auto expected = std::bit_cast<u16>(static_cast<Half>(x));
      wrong += std::isnan(x) ? int{!std::isnan(Widen(narrow))} : int{narrow.bits != expected};
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("Every f16 widens to its value") {
  int wrong = 0;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const auto expected = static_cast<float>(std::bit_cast<Half>(static_cast<u16>(bits)));
    const float wide = Widen(F16{static_cast<u16>(bits)});
    wrong += std::isnan(expected) ? int{!std::isnan(wide)} : int{BitsOf(wide) != BitsOf(expected)};
  }
  CHECK(wrong == 0);
}

TEST_CASE("fp8 has its standard values") {
  CHECK(Widen(E4m3{0x7e}) == 448);
  CHECK(Widen(E4m3{0xb8}) == -1);
  CHECK(Widen(E4m3{0x01}) == 0x1p-9F);
  CHECK(std::isnan(Widen(E4m3{0xff})));
  CHECK(Widen(E5m2{0x7b}) == 57344);
  CHECK(Widen(E5m2{0x01}) == 0x1p-16F);
  CHECK(Widen(E5m2{0xfc}) == -INFINITY);
}

TEST_CASE("The CPU's packers keep infinities and NaNs and subnormals") {
  const std::string dtype = GENERATE("f16", "bf16");
  const std::string layout = GENERATE("nn", "nt");
  const ProblemInstance instance = Value(BuiltinFamilies().Find(
      Value(ParseProblem("matmul m=1 n=64 k=16 dtype=" + dtype + " layout=" + layout)), ThisCpu()));
  const bool is_f16 = dtype == "f16";
  const u16 one = is_f16 ? 0x3c00 : 0x3f80;
  const u16 infinity = is_f16 ? 0x7c00 : 0x7f80;
  const std::vector<u16> a(16, one);
  std::vector<u16> b(size_t{16} * 64);
  const size_t column = layout == "nn" ? 1 : 16;
  b[0] = infinity;
  b[column] = infinity + 1;
  b[2 * column] = 1;
  const auto bytes = [](const std::vector<u16>& values) {
    return std::string_view(reinterpret_cast<const char*>(values.data()), 2 * values.size());
  };
  for (const v1::Strategy& strategy : OneOfEachKind(instance)) {
    INFO(instance.label() << ": " << StrategyText(strategy));
    const auto c =
        ValueOf<std::array<u16, 4>>(OutputOf(instance, strategy, {bytes(a), bytes(b)}).data());
    CHECK(c[0] == infinity);
    CHECK((c[1] & 0x7fff) > infinity);
    CHECK(c[2] == 1);
    CHECK(c[3] == 0);
  }
}

TEST_CASE("A sum of nothing is zero on the CPU") {
  const std::string dtype = GENERATE("f32", "bf16");
  const ProblemInstance instance = Value(
      BuiltinFamilies().Find(Value(ParseProblem("matmul m=5 n=70 k=0 dtype=" + dtype)), ThisCpu()));
  for (const v1::Strategy& strategy : OneOfEachKind(instance))
    CHECK(OutputOf(instance, strategy, {}).find_first_not_of('\0') == std::string::npos);
}

TEST_CASE("A CPU is offered only the instruction sets and threads that it has") {
  v1::Environment wide;
  wide.set_kind(v1::DEVICE_KIND_CPU);
  wide.set_processors(8);
  wide.add_instruction_sets("avx512");
  wide.add_instruction_sets("avx2");
  v1::Environment plain = wide;
  plain.clear_instruction_sets();
  v1::Environment small = wide;
  small.set_processors(2);
  const auto on = [](const v1::Environment& cpu, const char* problem) {
    return Value(BuiltinFamilies().Find(Value(ParseProblem(problem)), cpu));
  };
  const char* const large = "matmul m=1024 n=1024 k=1024";

  const v1::Strategy best = on(wide, large).MakeSpace()[0];
  CHECK(best.words().at("isa") == "avx512");
  CHECK(ParameterOf(best, "threads") == 8);
  CHECK(on(wide, "matmul m=32 n=32 k=32").MakeSpace()[0].kind() == v1::STRATEGY_KIND_SIMD);
  CHECK(on(plain, large).MakeSpace()[0].words().at("isa") == "portable");
  CHECK_ERROR(on(plain, large).Plan(best), kUnimplemented, "no such instruction set");
  CHECK_ERROR(on(small, large).Plan(best), kUnimplemented, "has 2 threads");
}

TEST_CASE("A NaN or an infinity spoils only its own row or column of a product on the CPU") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const v1::Problem problem = RandomMatmul(dice, 30);
    if (!IsFloat(problem.inputs(0).dtype())) continue;
    for (const int planted : {0, 1})
      CheckSpreadOfNonFinites(rig, dice, rig.InstanceOf(problem), planted);
  }
}

}  // namespace
}  // namespace hone::test
