// Our kernels, whether or not they would win.
#include "storage/database.h"
#include "tests/support/gpu.h"
#include "tests/support/hopper.h"
#include "tests/support/matmul.h"
#include "tests/support/random_collections.h"
#include "tests/support/random_conv.h"
#include "tests/support/random_epilogue.h"
#include "tests/support/random_knn.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_precision.h"
#include "tests/support/random_rows.h"
#include "tests/support/random_siblings.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::test {
namespace {

void VerifyEachKind(Rig& rig, const v1::Problem& problem) {
  rig.Verify({EachKind(rig.InstanceOf(problem))});
}

v1::Problem Pitched(int64_t m, int64_t n, int64_t k, int64_t pitch) {
  return Matmul(MakeTensor(v1::DTYPE_BF16, {m, k}, {pitch, 1}),
                MakeTensor(v1::DTYPE_BF16, {k, n}, {1, pitch}),
                MakeTensor(v1::DTYPE_BF16, {m, n}, {pitch, 1}))
      .problem();
}

TEST_CASE("Each kind of kernel is right on ragged tiles in every layout", "[gpu][sanitize]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  for (const char* problem :
       {"matmul m=520 n=328 k=1096 dtype=bf16 layout=nt",
        "matmul m=264 n=200 k=72 batch=70 dtype=f16 layout=nn",
        "matmul m=392 n=136 k=200 dtype=bf16 layout=tn",
        "matmul m=136 n=72 k=8 dtype=f16 layout=tt", "matmul m=1 n=129 k=64 dtype=bf16 layout=nt",
        "matmul m=127 n=129 k=131 dtype=f32",
        "matmul m=9 n=131 k=4099 dtype=fp8 layout=nt scales=row bias=true",
        "matmul m=1 n=1 k=1 dtype=f64"}) {
    VerifyEachKind(rig, Value(ParseProblem(problem)));
  }
  VerifyEachKind(rig, Pitched(127, 129, 131, 136));
  VerifyEachKind(rig, Pitched(127, 120, 131, 136));
}

TEST_CASE("Each kind of kernel is right with the example's own epilogue", "[gpu][sanitize]") {
  Rig rig(NeedGpu());
  for (const char* problem :
       {"cosface bf16[520,1096] bf16[328,1096] i64[520]", "cosface f16[9,131] f16[77,131] i64[9]",
        "cosface f32[127,131] f32[129,131] i64[127]"})
    VerifyEachKind(rig, Value(ParseProblem(problem)));
}

TEST_CASE("Random GPU candidates are right on random products", "[gpu]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  rig.Verify(RandomProducts(rig.environment()));
}

TEST_CASE("Each kind of kernel is right with random epilogues", "[gpu]") {
  Rig rig(NeedGpu());
  std::vector<Candidates> cases;
  for (const v1::Problem& problem : RandomlyFused(24, 300))
    cases.push_back(EachKind(rig.InstanceOf(problem)));
  rig.Verify(cases);
}

TEST_CASE("Random GPU candidates are right on random sibling products", "[gpu]") {
  Rig rig(NeedGpu());
  Dice dice(0);
  std::vector<Candidates> cases;
  for (int i = 0; i < 48; ++i) {
    const ProblemInstance instance = rig.InstanceOf(RandomSiblings(dice, i % 2 == 0 ? 600 : 2400));
    cases.push_back(DefaultAndRandom(dice, instance, 4));
  }
  rig.Verify(cases);
}

TEST_CASE("Reduced precisions are right on random products and convolutions", "[gpu]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  rig.Verify(RandomReductions(rig.environment(), false, 24));
  rig.Verify(RandomReductions(rig.environment(), true, 6));
}

TEST_CASE("Random GPU candidates are right on random convolutions", "[gpu]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  rig.Verify(RandomConvolutions(rig.environment()));
}

TEST_CASE("A NaN or an infinity spoils only its own outputs of a convolution on a GPU", "[gpu]") {
  Rig rig(NeedGpu());
  for (int part = 0; part < kSpreadParts; ++part) {
    DYNAMIC_SECTION(part) { CheckSpreadInConvolutions(rig, part); }
  }
}

TEST_CASE("Each reader of windows keeps within its tensors", "[gpu][sanitize]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  rig.Verify(RandomConvolutions(rig.environment(), 100, 8));
}

TEST_CASE("Random GPU candidates are right on random rows", "[gpu]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  rig.Verify(RandomRowCases(rig.environment()));
}

TEST_CASE("A GPU's layer norm of a constant row is zero", "[gpu]") {
  Rig rig(NeedGpu());
  for (const char* dtype : {"f16", "bf16", "f32", "f64"}) CheckConstantRows(rig, dtype);
}

TEST_CASE("Random GPU candidates are right on random batch normalisations", "[gpu][sanitize]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  std::vector<Candidates> cases;
  cases.reserve(60);
  for (int seed = 0; seed < 60; ++seed) cases.push_back(RandomBatchNorm(seed, rig.environment()));
  rig.Verify(cases);
}

TEST_CASE("Random GPU candidates are right on random backward passes of norms", "[gpu][sanitize]") {
  Rig rig(NeedGpu());
  std::vector<Candidates> cases;
  cases.reserve(60);
  for (int seed = 0; seed < 60; ++seed)
    cases.push_back(RandomNormBackward(seed, rig.environment()));
  rig.Verify(cases);
}

TEST_CASE("Random GPU candidates are right on random searches", "[gpu]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  rig.Verify(RandomSearches(rig.environment()));
}

TEST_CASE("A GPU finds the nearest where scores in f32 cannot tell", "[gpu]") {
  Rig rig(NeedGpu());
  for (const char* metric : kHardMetrics) {
    DYNAMIC_SECTION(metric) { CheckHardSearches(rig, metric); }
  }
}

TEST_CASE("A GPU's searches are right for extreme and non-finite values", "[gpu]") {
  Rig rig(NeedGpu());
  CheckExtremeDistances(rig);
  CheckNonFiniteNeighbours(rig);
}

TEST_CASE("Each kind of kernel is right where offsets pass 2^31 elements", "[gpu]") {
  NeedGpu();
  Rig rig(v1::DEVICE_KIND_GPU);
  const auto product = [](const std::vector<int64_t>& shape, const std::vector<int64_t>& strides) {
    v1::Problem problem;
    problem.set_operation("matmul");
    const v1::Tensor far = MakeTensor(v1::DTYPE_BF16, shape, strides);
    *problem.add_inputs() = far;
    *problem.add_inputs() = far;
    problem.mutable_inputs(1)->mutable_strides()->SwapElements(far.shape_size() - 2,
                                                               far.shape_size() - 1);
    *problem.add_outputs() = far;
    return problem;
  };
  constexpr int64_t kFar = int64_t{1} << 31;
  VerifyEachKind(rig, product({2, 24, 24}, {kFar + 8, 24, 1}));
  VerifyEachKind(rig, product({2, 24, 24}, {kFar + 1, 25, 1}));
  VerifyEachKind(rig, product({1100, 1100}, {kFar / 1024, 1}));
}

TEST_CASE("Plans that share a module keep their own amounts of shared memory", "[gpu]") {
  NeedGpu();
  const auto with_stages = [](int stages) {
    return MakeStrategy(v1::STRATEGY_KIND_GPU, "hopper",
                        {{"tile_m", 64},
                         {"tile_n", 64},
                         {"consumers", 1},
                         {"stages", stages},
                         {"cluster_m", 1},
                         {"cluster_n", 1},
                         {"cluster_k", 1},
                         {"group", 8}});
  };
  Rig rig(v1::DEVICE_KIND_GPU);
  rig.Verify({{rig.InstanceOf(Value(ParseProblem("matmul m=64 n=64 k=1024 dtype=bf16"))),
               {with_stages(12), with_stages(4)}}});
}

TEST_CASE("No GPU candidate of an extensive search fails at odd sizes", "[gpu]") {
  const v1::DeviceKind kind = NeedGpu();
  const Daemon daemon({"tuning.level=extensive"});
  for (const char* problem :
       {"matmul m=127 n=129 k=131 dtype=bf16", "matmul m=127 n=129 k=131 dtype=f32 layout=tt",
        "matmul m=1 n=1 k=1 dtype=f16", "matmul m=264 n=264 k=136 dtype=bf16 layout=nt"}) {
    CHECK(FailuresOfTune(daemon, QueryOf(problem, kind)).empty());
  }
  v1::Query pitched = QueryOf("matmul", kind);
  *pitched.mutable_problem() = Pitched(127, 129, 131, 136);
  CHECK(FailuresOfTune(daemon, pitched).empty());
}

TEST_CASE("A damaged module is set aside and compiled again", "[gpu][alone]") {
  NeedGpu();
  Daemon daemon({"tuning.level=minimal"});
  const v1::Problem problem = Pitched(64, 64, 64, 64);
  REQUIRE_OK(Value(Client::Connect(daemon.config()))->Resolve(problem));
  daemon.Stop();
  REQUIRE_OK(Value(storage::Database::Open(daemon.config().store, storage::Database::Mode::kWrite))
                 .Run("UPDATE modules SET image = substr(image, 2)"));
  daemon.Start();

  const auto plan =
      Value(Value(Client::Connect(daemon.config()))->Resolve(problem, {.vendor_libraries = false}));
  CHECK(plan->answer().source() == v1::SOURCE_CACHE);
  CHECK(daemon.Stats().compiles() == 1);
  CHECK(daemon.Log() == Containing{"moves to the table quarantine"});
}

}  // namespace
}  // namespace hone::test
