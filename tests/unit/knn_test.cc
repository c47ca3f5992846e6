// What the knn family plans, and its kernels for the CPU.
#include <array>
#include <cmath>
#include <set>

#include "kernels/families/knn/cpu_copies.h"
#include "tests/support/hopper.h"
#include "tests/support/random_collections.h"
#include "tests/support/random_knn.h"
#include "tuning/measure/trial.h"

namespace hone::test {
namespace {

TEST_CASE("A search's label and its stored problem each give their key back") {
  const ProblemInstance instance =
      Value(OnHopper(GENERATE("knn queries=1 n=9 dim=3 k=02",
                              "distances queries=4 n=9 dim=3 metric=minkowski p=3.0 dtype=i8")));
  CHECK(instance.label() == Containing{" queries="});
  CHECK(Value(OnHopper(instance.label())).key().id() == instance.key().id());
  CHECK(Value(OnHopper(instance.problem())).key().id() == instance.key().id());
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
    const ProblemInstance instance = Value(OnHopper(std::string("knn dtype=f16 ") + sizes));
    INFO(sizes);
    REQUIRE(instance.MakeSpace().size() > 0);
    CHECK(Value(instance.Plan(instance.MakeSpace()[0])).workspace_bytes() < int64_t{5} << 29);
  }
}

TEST_CASE("The GPU's property test draws every scorer with and without groups") {
  std::set<std::pair<std::string, bool>> drawn;
  for (const auto& [instance, strategies] : RandomSearches(Gpu())) {
    for (const v1::Strategy& strategy : strategies)
      drawn.emplace(strategy.name(), ParameterOf(strategy, "span") > 1);
  }
  CHECK(drawn.size() == 8);
}

TEST_CASE("The CPU is right on random searches") {
  Rig rig(v1::DEVICE_KIND_CPU);
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const ProblemInstance instance = rig.InstanceOf(RandomSearch(dice, 80, 1500));
    rig.Verify({DefaultAndRandom(dice, instance, 2)});
  }
}

TEST_CASE("The CPU finds the nearest where scores in f32 cannot tell") {
  Rig rig(v1::DEVICE_KIND_CPU);
  CheckHardSearches(rig, GENERATE(from_range(kHardMetrics)));
}

TEST_CASE("The CPU's distances are right for huge and tiny values") {
  Rig rig(v1::DEVICE_KIND_CPU);
  CheckExtremeDistances(rig);
}

TEST_CASE("Infinite vectors are ranked by their distances, and those with a NaN come last") {
  Rig rig(v1::DEVICE_KIND_CPU);
  CheckNonFiniteNeighbours(rig);
}

TEST_CASE("Only what repeats k earlier vectors bit for bit is never measured") {
  std::array<float, 14> vectors = {1, 2, 5, 5, 1, 2, 1, 2, 1, 2, 1, 3, 1, 3};
  const float sum = 0;
  std::array<knn::VectorNote, 7> notes{};
  knn::Search search{};
  search.vectors = {vectors.data(), 2, 1};
  search.k = 2;
  search.ruler.dim = 2;
  knn::CopyFinder(search, v1::DTYPE_F32, 1000)
      .MarkSurplus(0, {vectors.data(), 2, 7}, {&sum, 0, 7}, notes.data());
  for (size_t i = 0; i < notes.size(); ++i)
    CHECK((notes[i].standing == knn::Standing::kSurplus) == (i == 3 || i == 4));
}

TEST_CASE("A collection's pieces join to the neighbours of the whole") {
  Rig rig(v1::DEVICE_KIND_CPU);
  const std::string search = GENERATE("knn k=9 metric=dot", "knn k=9 metric=euclidean");
  for (const Collection& all : HardCollections()) {
    Specimen whole(rig, all.ProblemOf(search), {all.queries, all.vectors});
    const Elements expected = whole.ReferenceOutputs()[0];
    std::vector<int64_t> indices(expected.size());
    std::vector<float> distances(expected.size());
    const auto tensors = [](std::vector<int64_t>& i, std::vector<float>& d) {
      return std::array<std::span<char>, 4>{{{},
                                             {},
                                             {reinterpret_cast<char*>(i.data()), 8 * i.size()},
                                             {reinterpret_cast<char*>(d.data()), 4 * d.size()}}};
    };
    const int64_t n = std::ssize(all.vectors) / all.dim;
    const Joining::Pieces pieces = whole.instance().joining().pieces.value_or(Joining::Pieces{});
    REQUIRE(pieces.units == n);
    for (int64_t first = 0; first < n; first += 149) {
      const int64_t count = std::min<int64_t>(149, n - first);
      Collection part = all;
      part.vectors.assign(all.vectors.begin() + first * all.dim,
                          all.vectors.begin() + (first + count) * all.dim);
      Specimen piece(rig, part.ProblemOf(search), {part.queries, part.vectors});
      const std::vector<Elements> found = piece.OutputsOf(piece.Strategies()[0]);
      std::vector<int64_t> found_indices(found[0].begin(), found[0].end());
      std::vector<float> found_distances(found[1].begin(), found[1].end());
      pieces.join(whole.instance().problem(), first, count, tensors(found_indices, found_distances),
                  tensors(indices, distances));
    }
    INFO(all.name);
    CHECK(Elements(indices.begin(), indices.end()) == expected);
  }
}

}  // namespace
}  // namespace hone::test
