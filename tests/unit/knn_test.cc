// What the knn family plans, and its kernels for the CPU.
#include <set>

#include "tests/support/hopper.h"
#include "tests/support/random_knn.h"
#include "tuning/trial.h"

namespace hone::test {
namespace {

TEST_CASE("A search's label and its stored problem each give their key back") {
  const Subject subject =
      Value(OnHopper(GENERATE("knn queries=1 n=9 dim=3 k=02",
                              "distances queries=4 n=9 dim=3 metric=minkowski p=3.0 dtype=i8")));
  CHECK(subject.label() == Containing{" queries="});
  CHECK(Value(OnHopper(subject.label())).key().id() == subject.key().id());
  CHECK(Value(OnHopper(subject.problem())).key().id() == subject.key().id());
}

TEST_CASE("A bad search is refused with its cause") {
  for (const auto& [attributes, cause] : {std::pair("dim=3", "k is needed"),
                                          {"dim=3 k=-1", "k:"},
                                          {"dim=0 k=1", "dim:"},
                                          {"dim=3 k=1 metric=l2", "metric: 'l2'"},
                                          {"dim=3 k=1 p=3", "p: unknown attribute"},
                                          {"dim=3 k=1 metric=minkowski p=0", "p: 0"},
                                          {"dim=3 k=1 dtype=f64", "f16, bf16, f32 or i8"},
                                          {"dim=3 k=3000000000", "2^29"}}) {
    CHECK_ERROR(OnHopper(std::string("knn queries=2 n=5 ") + attributes), kInvalidArgument, cause);
  }
}

TEST_CASE("A search of any size has a plan with a bounded workspace") {
  for (const char* sizes :
       {"queries=1 n=500000000 dim=4 k=1", "queries=100000 n=1000000 dim=128 k=10",
        "queries=3 n=0 dim=1 k=2", "queries=2 n=100 dim=100000 k=1000000",
        "queries=5000000 n=64 dim=3 k=1"}) {
    const Subject subject = Value(OnHopper(std::string("knn dtype=f16 ") + sizes));
    INFO(sizes);
    REQUIRE(subject.MakeSpace().size() > 0);
    CHECK(Value(subject.Plan(subject.MakeSpace()[0])).workspace_bytes() < int64_t{5} << 29);
  }
}

TEST_CASE("The GPU's property test draws every scorer with and without groups") {
  std::set<std::pair<std::string, bool>> drawn;
  for (const auto& [subject, strategies] : RandomSearches(Gpu())) {
    for (const v1::Strategy& strategy : strategies)
      drawn.emplace(strategy.name(), ParameterOf(strategy, "span") > 1);
  }
  CHECK(drawn.size() == 8);
}

TEST_CASE("The CPU is right on random searches") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const Subject subject = rig.SubjectOf(RandomSearch(dice, 80, 1500));
    const Space space = subject.MakeSpace();
    rig.Verify(
        {{subject,
          {space[0], space[dice.Below(std::ssize(space))], space[dice.Below(std::ssize(space))]}}});
  }
}

}  // namespace
}  // namespace hone::test
