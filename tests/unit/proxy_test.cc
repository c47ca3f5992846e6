// The smaller problems that the CPU's large ones are tuned on.
#include "tuning/family/proxy.h"

#include "tests/support/hopper.h"
#include "tuning/measure/proxy_measurer.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

ProblemInstance OnTwoCores(const std::string& problem) {
  static const Registry kRegistry = AllFamilies();
  v1::Environment cpu = Cpu();
  cpu.set_processors(2);
  return Value(kRegistry.Find(Value(ParseProblem(problem)), cpu));
}

Proxy ProxyOf(const ProblemInstance& whole) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it throws, which fails the test.
  return Proxy::Of(whole).value();
}

TEST_CASE("A proxy keeps its problem's layout, and takes each of its strategies") {
  for (const auto& [problem, smaller] : {
           std::pair("matmul m=2048 n=2048 k=2048", "matmul m=1024 n=1024 k=512"),
           {"matmul m=2051 n=2049 k=2050 layout=tn", "matmul m=515 n=1025 k=514 layout=tn"},
           {"matmul m=2048 n=2048 k=2048 bias=true precision=int8",
            "matmul m=1024 n=1024 k=512 bias=true precision=int8"},
           {"matmul f32[4096,64,64] f32[4096,64,64]", "matmul f32[2048,64,64] f32[2048,64,64]"},
           {"matmul f32[8192,1,1024] f32[1024,1024]", "matmul f32[512,1,1024] f32[1024,1024]"},
           {"matmul f32[16384] f32[16384,8192]", "matmul f32[4096] f32[4096,4096]"},
           {"matmul f32[2048,2048]:[4096,1] f32[2048,2048]",
            "matmul f32[1024,512]:[4096,1] f32[512,1024]"},
           {"reduce fn=sum rows=1048576 cols=1000", "reduce fn=sum rows=32768 cols=1000"},
           {"reduce fn=argmax f32[1073741824]", "reduce fn=argmax f32[16777216]"},
           {"layernorm statistics=true f32[64,1024,2048] f32[2048]",
            "layernorm statistics=true f32[4,1024,2048] f32[2048]"},
           {"batchnorm rows=1048576 cols=64", "batchnorm rows=262144 cols=64"},
           {"conv n=64 c=64 size=56x56 k=64 filter=3x3 pad=1",
            "conv n=4 c=64 size=56x56 k=64 filter=3x3 pad=1"},
           {"conv n=64 c=64 size=56x56 k=64 filter=3x3 pad=1 pass=wgrad",
            "conv n=4 c=64 size=56x56 k=64 filter=3x3 pad=1 pass=wgrad"},
           {"conv n=64 c=64 size=56x56 k=64 filter=3x3 pad=1 epilogue=h=acc+bias;relu(h+skip),h",
            "conv n=4 c=64 size=56x56 k=64 filter=3x3 pad=1 epilogue=h=acc+bias;relu(h+skip),h"},
           {"matmul m=2048 n=2048 k=2048 epilogue=h=acc+bias;relu(h+skip),h",
            "matmul m=1024 n=1024 k=512 epilogue=h=acc+bias;relu(h+skip),h"},
           {"knn queries=4096 n=1048576 dim=64 k=10", "knn queries=512 n=65536 dim=64 k=10"},
       }) {
    CAPTURE(problem);
    const ProblemInstance whole = OnTwoCores(problem);
    const Proxy proxy = ProxyOf(whole);
    CHECK(proxy.instance().label() == OnTwoCores(smaller).label());
    CHECK(std::ranges::all_of(StrategiesOf(whole), [&](const v1::Strategy& strategy) {
      return proxy.instance().Plan(strategy).ok() && proxy.GrowthOf(strategy) > proxy.growth() / 4;
    }));
  }
}

TEST_CASE("A small problem has no proxy, and neither has a GPU's or one with nothing to cut") {
  CHECK_FALSE(Proxy::Of(OnTwoCores("matmul m=512 n=512 k=512")));
  CHECK_FALSE(Proxy::Of(Value(OnHopper("matmul m=16384 n=16384 k=16384"))));
  CHECK_FALSE(Proxy::Of(OnTwoCores("conv n=1 c=256 size=512x512 k=256 filter=3x3")));
}

TEST_CASE("Blocks that leave a thread idle only on the proxy are not held against a strategy") {
  const Proxy proxy = ProxyOf(OnTwoCores("matmul m=2048 n=2048 k=2048"));
  const auto growth = [&](int64_t block) {
    v1::Strategy strategy = MakeStrategy(v1::STRATEGY_KIND_PARALLEL, "parallel",
                                         {{"threads", 2},
                                          {"tile_m", 6},
                                          {"pack_b", 1},
                                          {"block_m", block},
                                          {"block_n", block},
                                          {"block_k", 256}});
    (*strategy.mutable_words())["isa"] = "avx2";
    return std::round(proxy.GrowthOf(strategy));
  };
  CHECK(growth(512) == 16);
  CHECK(growth(1024) == 8);
}

// Every sample takes 10 us.
class SteadyMeasurer final : public Measurer {
 public:
  void Prepare(std::span<const v1::Strategy>) override {}
  double LimitUs() const override { return 5; }

  StatusOr<std::vector<v1::Trial>> Measure(const Round& round) override {
    std::vector<v1::Trial> trials(1);
    HONE_RETURN_IF_ERROR(TakePasses({trials.data()}, round, [](const auto& rivals) {
      rivals.front()->add_samples_us(10);
      return OkStatus();
    }));
    return trials;
  }
};

TEST_CASE("A proxy's times, limit and cutoff are all the whole problem's") {
  const Proxy proxy = ProxyOf(OnTwoCores("reduce fn=sum rows=1048576 cols=1000"));
  SteadyMeasurer steady;
  ProxyMeasurer measurer(proxy, steady);
  const auto trial = [&](double cutoff) {
    return Value(measurer.Measure({.strategies = {{}}, .samples = 3, .cutoff = cutoff})).front();
  };
  CHECK(measurer.LimitUs() == 32 * 5);
  CHECK(MedianUs(trial(INFINITY)) == 32 * 10);
  CHECK(trial(INFINITY).proxy() == proxy.instance().label());
  CHECK(trial(330).samples_us_size() == 3);
  CHECK(trial(310).samples_us_size() == 1);
}

}  // namespace
}  // namespace hone::test
