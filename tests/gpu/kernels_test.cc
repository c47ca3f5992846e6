// Our kernels, whether or not they would win.
#include <future>
#include <set>

#include "base/hash.h"
#include "client/formats/workload.h"
#include "kernels/compile/nvrtc.h"
#include "kernels/families/builtin.h"
#include "kernels/measure/instruments_code.h"
#include "kernels/measure/testbed.h"
#include "storage/database.h"
#include "tests/support/gpu.h"
#include "tests/support/hopper.h"
#include "tests/support/matmul.h"
#include "tuning/plan.h"
#include "tuning/text.h"
#include "tuning/trial.h"

namespace hone::test {
namespace {

// The worker's checks without the worker, so that compute-sanitizer sees every launch.
class Bench {
 public:
  // Verifies the best guess of each kind of kernel that the problem's space has.
  void VerifyEachKind(const v1::Problem& problem) {
    std::set<std::string> kinds;
    std::vector<v1::Strategy> strategies =
        StrategiesOf(Value(registry_.Find(problem, gpu_.environment())));
    std::erase_if(strategies,
                  [&](const v1::Strategy& one) { return !kinds.insert(KindOf(one)).second; });
    Verify(problem, strategies);
  }

  // All are loaded before any runs.
  void Verify(const v1::Problem& problem, const std::vector<v1::Strategy>& strategies) {
    const Subject subject = Value(registry_.Find(problem, gpu_.environment()));
    std::vector<std::future<Program>> programs(strategies.size());
    std::ranges::transform(strategies, programs.begin(), [&](const v1::Strategy& strategy) {
      return std::async([&] { return Build(subject.Plan(strategy).value(), subject.code()); });
    });
    const Reference reference = subject.MakeReference();
    const auto testbed =
        Value(Testbed::Open(*device_, *instruments_, subject.problem(),
                            Load(Build(reference.plan, subject.code())), reference.checks));
    std::vector<Launcher> launchers(programs.size());
    std::ranges::transform(programs, launchers.begin(),
                           [&](auto& program) { return Load(program.get()); });
    for (size_t i = 0; i < launchers.size(); ++i) {
      INFO(subject.label() << " by " << StrategyText(strategies[i]));
      REQUIRE_OK(testbed->Verify(launchers[i]));
    }
  }

 private:
  struct Program {
    v1::Plan plan;
    std::map<std::string, std::string> images;
  };

  // Strategies of one kind differ only in sizes that no code branches on.
  static std::string KindOf(v1::Strategy strategy) {
    auto& parameters = *strategy.mutable_parameters();
    parameters["tile_n"] = std::gcd(parameters["tile_n"], 64);
    parameters.erase("stages");
    parameters.erase("group");
    return StrategyText(strategy);
  }

  std::string Image(const v1::Module& module, const FamilyCode& code) const {
    return Compile(module, code.sources, gpu_.environment().compute_capability()).value().image;
  }

  Program Build(v1::Plan plan, const FamilyCode& code) const {
    Program program{.plan = std::move(plan), .images = {}};
    for (v1::Module* module : ModulesOf(program.plan)) {
      const std::string image = Image(*module, code);
      module->set_hash(Hash(image));
      program.images[module->hash()] = image;
    }
    return program;
  }

  Launcher Load(const Program& program) const {
    return Value(loader_.Load(program.plan,
                              [&](const std::string& hash) { return program.images.at(hash); }));
  }

  Registry registry_ = BuiltinFamilies();
  v1::Device gpu_ = Value(ListGpus()).front();  // Its environment lists no vendor library.
  Loader loader_;
  std::unique_ptr<Device> device_ = Value(OpenGpu(gpu_.id()));
  std::unique_ptr<Instruments> instruments_ =
      Value(device_->NewInstruments(Image(InstrumentsModule(), InstrumentsCode())));
};

v1::Problem Pitched(int64_t m, int64_t n, int64_t k, int64_t pitch) {
  return Matmul(MakeTensor(v1::DTYPE_BF16, {m, k}, {pitch, 1}),
                MakeTensor(v1::DTYPE_BF16, {k, n}, {1, pitch}),
                MakeTensor(v1::DTYPE_BF16, {m, n}, {pitch, 1}))
      .problem();
}

TEST_CASE("Each kind of kernel is right on ragged tiles in every layout", "[gpu][sanitize]") {
  NeedGpu();
  Bench bench;
  for (const char* problem :
       {"matmul m=520 n=328 k=1096 dtype=bf16 layout=nt",
        "matmul m=264 n=200 k=72 batch=70 dtype=f16 layout=nn",
        "matmul m=392 n=136 k=200 dtype=bf16 layout=tn",
        "matmul m=136 n=72 k=8 dtype=f16 layout=tt", "matmul m=1 n=129 k=64 dtype=bf16 layout=nt",
        "matmul m=127 n=129 k=131 dtype=f32", "matmul m=1 n=1 k=1 dtype=f64"}) {
    bench.VerifyEachKind(Value(ParseProblem(problem)));
  }
  bench.VerifyEachKind(Pitched(127, 129, 131, 136));
  bench.VerifyEachKind(Pitched(127, 120, 131, 136));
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
                         {"group", 8}});
  };
  Bench().Verify(Value(ParseProblem("matmul m=64 n=64 k=1024 dtype=bf16")),
                 {with_stages(12), with_stages(4)});
}

TEST_CASE("Every GPU candidate is right at odd sizes", "[gpu]") {
  const v1::DeviceKind kind = NeedGpu();
  const Daemon daemon({"tuning.level=full"});
  for (const char* problem :
       {"matmul m=127 n=129 k=131 dtype=bf16", "matmul m=127 n=129 k=131 dtype=f32 layout=tt",
        "matmul m=1 n=1 k=1 dtype=f16", "matmul m=264 n=264 k=136 dtype=bf16 layout=nt"}) {
    CHECK(FailuresOfTune(daemon, QueryOf(problem, kind)).empty());
  }
  v1::Query pitched = QueryOf("matmul", kind);
  *pitched.mutable_problem() = Pitched(127, 129, 131, 136);
  CHECK(FailuresOfTune(daemon, pitched).empty());
}

TEST_CASE("A damaged module is set aside and compiled again", "[gpu]") {
  NeedGpu();
  Daemon daemon({"tuning.level=minimal"});
  const v1::Problem problem = Pitched(64, 64, 64, 64);
  REQUIRE_OK(Value(Client::Connect(daemon.config()))->Resolve(problem));
  daemon.Stop();
  REQUIRE_OK(Value(Database::Open(daemon.config().store, Database::Mode::kWrite))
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
