// Tensors, keys, and what the matmul family makes of a request.
#include <set>

#include "client/cpp/call.h"
#include "server/resolve/answer.h"
#include "tests/support/hopper.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/anchor.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"
#include "tuning/verdict/select.h"

namespace hone::test {
namespace {

v1::Problem Product(const v1::Tensor& a, const v1::Tensor& b) {
  v1::Problem problem;
  problem.set_operation("matmul");
  *problem.add_inputs() = a;
  *problem.add_inputs() = b;
  return problem;
}

v1::Tensor F32(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides = {}) {
  return MakeTensor(v1::DTYPE_F32, shape, strides);
}

TEST_CASE("Every spelling of a problem has one key") {
  const std::string key = Value(OnHopper("matmul m=1 n=6 k=4 layout=nt")).key().id();
  CHECK(Value(OnHopper("matmul layout=tt dtype=f32 k=4 n=6 m=1 batch=1")).key().id() == key);
  CHECK(Value(OnHopper(Product(F32({1, 4}, {999, 1}), F32({4, 6}, {1, 4})))).key().id() == key);
}

TEST_CASE("Anything that can change the winner changes the key") {
  std::set<std::string> keys;
  for (const char* rest :
       {"", "dtype=f16", "layout=nt", "batch=2", "deterministic=true", "tf32=true", "alpha=2",
        "beta=2", "bias=true", "activation=relu", "only=simple"}) {
    CHECK(
        keys.insert(Value(OnHopper(fmt::format("matmul m=8 n=8 k=8 {}", rest))).key().id()).second);
  }
  v1::Tensor shifted = F32({8, 8});
  shifted.set_alignment(4);
  CHECK(keys.insert(Value(OnHopper(Product(shifted, F32({8, 8})))).key().id()).second);

  const v1::Key key = Value(OnHopper("matmul m=8 n=8 k=8")).key();
  v1::Environment upgraded = key.environment();
  (*upgraded.mutable_versions())["driver"] = "99.0";
  v1::Environment replaced = key.environment();
  replaced.set_model("H200");
  const auto check = [&](const v1::Key& changed, const char* change) {
    CHECK(keys.insert(changed.id()).second);
    CHECK(Changes(key, changed) == Containing{change});
  };
  check(MakeKey(key.problem(), upgraded, key.candidates(), key.timing_mode()),
        "driver: none, now 99.0");
  check(MakeKey(key.problem(), replaced, key.candidates(), key.timing_mode()),
        "device: none, now H200");
  check(MakeKey(key.problem(), key.environment(), "other", key.timing_mode()),
        "candidates' checksum: ");
  check(MakeKey(key.problem(), key.environment(), key.candidates(), v1::TIMING_MODE_WARM),
        "timing mode: cold, now warm");
}

TEST_CASE("A bad problem is refused with its cause") {
  CHECK_ERROR(OnHopper("gemm m=1"), kInvalidArgument, "unknown operation 'gemm'");
  CHECK_ERROR(OnHopper("matmul m=-1 n=1 k=1"), kInvalidArgument, "m: -1 is negative");
  CHECK_ERROR(OnHopper("matmul m=99999999999999999999 n=1 k=1"), kInvalidArgument, "overflows");
  CHECK_ERROR(OnHopper("matmul m=4294967296 n=4294967296 k=1"), kInvalidArgument, "overflows");
  CHECK_ERROR(OnHopper("matmul m=1 n=1"), kInvalidArgument, "k is missing");
  CHECK_ERROR(OnHopper("matmul m=1 n=1 k=1 dtype=f7"), kInvalidArgument, "bf16");
  CHECK_ERROR(OnHopper("matmul m=1 n=1 k=1 q=1"), kInvalidArgument, "q: unknown attribute");
  CHECK_ERROR(OnHopper(Product(F32({2, 3}), F32({4, 5}))), kInvalidArgument, "mismatched");
  CHECK_ERROR(OnHopper(Product(F32({2, 3}), MakeTensor(v1::DTYPE_F16, {3, 5}))), kInvalidArgument,
              "f16");
  CHECK_ERROR(OnHopper(Product(F32({2, 3}, {-3, 1}), F32({3, 5}))), kInvalidArgument, "negative");

  v1::Problem overlapping = Product(F32({2, 3}), F32({3, 5}));
  *overlapping.add_outputs() = F32({2, 5}, {4, 1});
  CHECK_ERROR(OnHopper(overlapping), kInvalidArgument, "overlap");
}

TEST_CASE("The default on a GPU is the library's first choice and our kernel comes next") {
  const std::vector<v1::Strategy> space =
      StrategiesOf(Value(OnHopper("matmul m=4096 n=4096 k=4096 dtype=bf16 layout=nt")));
  CHECK(StrategyText(space.at(0)) == "cublaslt suggestion=0");
  CHECK(space.at(1).name() == "hopper");
}

TEST_CASE("The Hopper kernel refuses rows that are not aligned and says why") {
  const v1::Strategy strategy =
      Value(OnHopper("matmul m=64 n=64 k=64 dtype=bf16 only=hopper")).MakeSpace()[0];
  CHECK_ERROR(Value(OnHopper("matmul m=64 n=64 k=63 dtype=bf16")).Plan(strategy), kUnimplemented,
              "aligned to 16 bytes");
}

TEST_CASE("A caller gets the best strategy that it can launch") {
  const ProblemInstance instance = Value(OnHopper("matmul m=64 n=64 k=64 dtype=bf16"));
  const auto library = [](int suggestion) {
    return MakeStrategy(v1::STRATEGY_KIND_GPU, "cublaslt", {{"suggestion", suggestion}});
  };
  v1::Verdict verdict;
  instance.Stamp(verdict);
  for (const v1::Strategy& strategy : {library(3), library(0), instance.MakeSpace()[1]})
    *verdict.add_ranking()->mutable_strategy() = strategy;
  const auto pick = [&](const v1::Constraints& constraints) {
    return StrategyText(
        Value(server::AnswerFromVerdict(instance, verdict, constraints)).strategy());
  };

  v1::Constraints constraints;
  CHECK(pick(constraints) == "cublaslt suggestion=3");
  auto& versions = *constraints.mutable_libraries()->mutable_versions();
  CHECK(pick(constraints) == Containing{"hopper"});
  versions["cublaslt"] = "12.8.4";
  CHECK(pick(constraints) == "cublaslt suggestion=0");
  versions["cublaslt"] = instance.environment().versions().at("cublaslt");
  CHECK(pick(constraints) == "cublaslt suggestion=3");
  constraints.set_max_workspace_bytes(0);
  CHECK(pick(constraints) == Containing{"hopper"});

  // For other sizes the library's fourth suggestion is another algorithm, or none.
  CHECK(StrategyText(Value(server::AnswerFromVerdict(
                               Value(OnHopper("matmul m=48 n=64 k=64 dtype=bf16")), verdict, {}))
                         .strategy()) == "cublaslt suggestion=0");
}

TEST_CASE("cuDNN serves no other sizes of a grouped layer and nothing far slower stands in") {
  const auto layer = [](int images, int groups) {
    return Value(OnHopper(fmt::format("conv n={} size=8x8 c=64 k=64 filter=3x3 groups={} dtype=f16",
                                      images, groups)));
  };
  const auto borrowed = [&](int groups, double next_us) {
    v1::Verdict verdict;
    layer(8, groups).Stamp(verdict);
    for (const auto& [name, us] : {std::pair("cudnn", 10.0), {"simple", next_us}}) {
      v1::Ranked& ranked = *verdict.add_ranking();
      const std::vector<v1::Strategy> all = StrategiesOf(layer(8, groups));
      *ranked.mutable_strategy() = *std::ranges::find(all, name, &v1::Strategy::name);
      ranked.set_time_us(us);
    }
    return server::AnswerFromVerdict(layer(7, groups), verdict, {});
  };
  CHECK(Value(borrowed(1, 12)).strategy().name() == "cudnn");
  CHECK(Value(borrowed(4, 12)).strategy().name() == "simple");
  CHECK_ERROR(borrowed(4, 1000), kFailedPrecondition, "chosen for other sizes");
}

TEST_CASE("The sizes of one anchor begin at the least") {
  for (const v1::Level level :
       {v1::LEVEL_MINIMAL, v1::LEVEL_BALANCED, v1::LEVEL_EXTENSIVE, v1::LEVEL_FULL}) {
    for (int64_t size = 0, least = 0; size <= 200; ++size) {
      if (Anchor(size, level) != Anchor(least, level)) least = size;
      CHECK(LeastOfAnchor(size, level) == least);
    }
  }
}

TEST_CASE("A size anchors to the next power of the level's base") {
  const auto anchors = [](v1::Level level) {
    std::set<int64_t> all;
    for (int64_t size = 0; size <= 40; ++size) all.insert(Anchor(size, level));
    return std::vector(all.begin(), all.end());
  };
  CHECK(anchors(v1::LEVEL_MINIMAL) == std::vector<int64_t>{0, 1, 3, 7, 16, 40});
  CHECK(anchors(v1::LEVEL_BALANCED) == std::vector<int64_t>{0, 1, 2, 4, 8, 16, 32, 64});
  CHECK(anchors(v1::LEVEL_EXTENSIVE) ==
        std::vector<int64_t>{0, 1, 2, 3, 4, 6, 8, 12, 18, 26, 39, 58});
  CHECK(anchors(v1::LEVEL_FULL).size() == 41);
  for (int bit = 1; bit < 62; ++bit) {
    CHECK(Anchor(int64_t{1} << bit) == int64_t{1} << bit);
    CHECK(Anchor((int64_t{1} << bit) + 1) == int64_t{2} << bit);
  }
  CHECK(Anchor(406561177535215237, v1::LEVEL_EXTENSIVE) ==
        406561177535215238);  // 1.5^100, rounded up.
  CHECK(Anchor(INT64_MAX, v1::LEVEL_MINIMAL) == INT64_MAX);
}

TEST_CASE("The limit is a launch and the longer of arithmetic and traffic") {
  v1::Ceilings ceilings;
  (*ceilings.mutable_operations_per_second())["bf16"] = 1e15;
  ceilings.set_bytes_per_second(1e12);
  ceilings.set_launch_us(2);
  ceilings.set_cache_bytes(4'000'000);
  const auto limit = [&](const char* problem, v1::TimingMode mode) {
    return std::round(LimitUs(Value(OnHopper(problem)).cost(), ceilings, mode));
  };
  CHECK(limit("matmul m=10000 n=10000 k=10000 dtype=bf16", v1::TIMING_MODE_COLD) == 2002);
  CHECK(limit("matmul m=1 n=5000 k=1000 dtype=bf16", v1::TIMING_MODE_COLD) == 12);
  CHECK(limit("matmul m=1 n=5000 k=1000 dtype=bf16", v1::TIMING_MODE_WARM) == 8);
}

TEST_CASE("A call holds a problem whole or says that it cannot") {
  v1::Problem problem = Product(F32({2, 3}, {7, 1}), F32({}));
  problem.mutable_inputs(0)->set_alignment(16);
  *problem.add_outputs() = F32({5});
  problem.mutable_attributes()->insert({{"metric", "euclidean"}, {"k", ""}});
  problem.mutable_numerics()->set_deterministic(true);
  problem.mutable_numerics()->set_tf32(true);
  CHECK(Value(Call(problem).ToProblem()).DebugString() == problem.DebugString());
  CHECK(Call("a").Input(v1::DTYPE_F32, {1, 2}).bytes() !=
        Call("a").Input(v1::DTYPE_F32, {1}, {2}).bytes());
  CHECK_ERROR(Call("a").Attribute("text", std::string(5000, 'x')).ToProblem(), kInvalidArgument,
              "more than 2048 bytes");
}

TEST_CASE("An argument keeps every member of a struct with padding after an array") {
  struct Padded {
    int64_t first;
    int32_t odd;
    std::array<std::array<int32_t, 6>, 3> rows;
  } value{};
  std::memset(&value, 0xff, sizeof value);
  const std::string bytes = ScalarArgument(value).scalar();
  CHECK(bytes.size() == 88);
  CHECK(bytes.starts_with(std::string(84, '\xff')));
}

TEST_CASE("A UUID finds its card whatever the ordinal") {
  v1::ListDevicesResponse machine;
  for (const char* id : {"GPU-a", "GPU-b", "cpu"}) machine.add_devices()->set_id(id);
  v1::DeviceSelector selector;
  CHECK(Value(SelectDevice(machine, selector))->id() == "GPU-a");
  selector.set_uuid("GPU-b");
  CHECK(Value(SelectDevice(machine, selector))->id() == "GPU-b");
  selector.set_uuid("GPU-c");
  CHECK_ERROR(SelectDevice(machine, selector), kFailedPrecondition, "does not see GPU-c");
}

}  // namespace
}  // namespace hone::test
