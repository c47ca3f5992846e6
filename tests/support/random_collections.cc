#include "tests/support/random_collections.h"

#include <cmath>
#include <numbers>

#include "client/formats/workload.h"
#include "tests/support/check.h"
#include "tuning/problem/names.h"
#include "tuning/problem/text.h"

namespace hone::test {
namespace {

constexpr int64_t kQueries = 5;

Elements Affine(Elements elements, double scale, double shift = 0) {
  for (double& element : elements) element = element * scale + shift;
  return elements;
}

void AppendCopies(Elements& to, const Elements& elements, int copies = 1) {
  for (int i = 0; i < copies; ++i) to.insert(to.end(), elements.begin(), elements.end());
}

// Each query comes last, after many copies of a vector that is `gap` from it.
Collection BehindCopies(Dice& dice, int64_t dim, double shift, double gap, bool in_turn) {
  Collection made{fmt::format("behind copies near {}", shift),
                  dim,
                  Affine(RandomElements(dice, kQueries * dim), 1, shift),
                  {}};
  Elements near = made.queries;
  for (double& element : near) element += dice.Of({gap, -gap, 2 * gap});
  const int64_t run = in_turn ? std::ssize(near) : dim;
  for (auto first = near.begin(); first != near.end(); first += run)
    AppendCopies(made.vectors, {first, first + run}, 150);
  AppendCopies(made.vectors, made.queries);
  return made;
}

// Long enough for a GPU to look for copies. A few differ from their original in one element,
// towards the query, which a hash of some elements may not see.
Collection AmongCopies(Dice& dice) {
  constexpr int64_t kDim = 48;
  const Elements originals = RandomElements(dice, 3 * kDim);
  Collection made{"among many copies", kDim, Affine(originals, 1, 0.25), {}, v1::DTYPE_BF16};
  AppendCopies(made.vectors, originals, 2800);
  for (int i = 0; i < 20; ++i) made.vectors[dice.Below(std::ssize(made.vectors))] += 0.25;
  return made;
}

Collection Scaled(Dice& dice, double of_queries, double of_vectors,
                  v1::DType dtype = v1::DTYPE_F32) {
  return {fmt::format("queries near {} and vectors near {}", of_queries, of_vectors), 16,
          Affine(RandomElements(dice, kQueries * 16), of_queries),
          Affine(RandomElements(dice, int64_t{700} * 16), of_vectors), dtype};
}

Collection OfAllSizes(Dice& dice) {
  Collection made{"of all sizes", 7, {}, {}};
  for (int i = 0; i < 700; ++i) {
    const double size = dice.Of({0.0, 1e-42, 1e-25, 1e-12, 1.0, 1.0, 1e12, 1e19, 1e37});
    AppendCopies(i < 12 ? made.queries : made.vectors,
                 Affine(RandomElements(dice, made.dim), size));
  }
  return made;
}

// The last vector has the largest product, of which nothing is left in f32.
Collection Cancelling(Dice& dice) {
  Collection made{"a long vector that cancels", 3, Elements(kQueries * 3, 1),
                  RandomElements(dice, int64_t{700} * 3)};
  AppendCopies(made.vectors, {1e10, 100, -1e10});
  AppendCopies(made.vectors, {100, 1e10, -1e10});
  return made;
}

// Each vector is constant but for one element, which is the next f32.
Collection NearlyConstant(Dice& dice) {
  Collection made{"nearly constant", 64, RandomElements(dice, kQueries * 64), {}};
  for (int i = 0; i < 300; ++i) {
    Elements vector(made.dim, 16'000'000);
    vector[dice.Below(made.dim)] += static_cast<double>(dice.Below(2));
    AppendCopies(made.vectors, vector);
  }
  return made;
}

// Different vectors tie, and a query is all zeros.
Collection Tying(Dice& dice, v1::DType dtype) {
  Collection made{"ties", 6, Elements(6), {}, dtype};
  for (int i = 0; i < 6 * 900; ++i)
    (i < 6 * kQueries ? made.queries : made.vectors).push_back(dice.Of({0, 0, 1, -1, 2}));
  return made;
}

}  // namespace

v1::Problem Collection::ProblemOf(const std::string& operation) const {
  return Value(
      ParseProblem(fmt::format("{} queries={} n={} dim={} dtype={}", operation,
                               queries.size() / dim, vectors.size() / dim, dim, NameOf(dtype))));
}

std::vector<Collection> HardCollections() {
  Dice dice(0);
  return {BehindCopies(dice, 3, 48, 2e-4, false),
          BehindCopies(dice, 16, 0, 1e-4, true),
          BehindCopies(dice, 300, 1e6, 1, false),
          AmongCopies(dice),
          Scaled(dice, 1e19, 1e19),
          Scaled(dice, 1e-25, 1e-25),
          Scaled(dice, 1e-21, 1e-21, v1::DTYPE_BF16),
          Scaled(dice, 1, 1e-25),
          Scaled(dice, 1e-25, 1),
          Scaled(dice, 1e20, 1e17),
          Scaled(dice, 3e38, 3e38),
          OfAllSizes(dice),
          Cancelling(dice),
          NearlyConstant(dice),
          Tying(dice, v1::DTYPE_F16),
          Tying(dice, v1::DTYPE_I8)};
}

void CheckHardSearches(Rig& rig, const std::string& metric) {
  const auto is_close = [angular = metric == "angular"](double actual, double expected) {
    // An angle comes from its cosine, and near zero has only half as many digits.
    if (angular && std::abs(std::cos(std::numbers::pi * actual) -
                            std::cos(std::numbers::pi * expected)) < 0x1p-46)
      return true;
    return actual == expected ||
           std::abs(actual - expected) <= 0x1p-23 * std::abs(expected) + 0x1p-40;
  };
  const std::vector<Collection> collections = HardCollections();
  for (const int k : {1, 9}) {
    const std::string search = fmt::format("knn k={} metric={}", k, metric);
    std::vector<Candidates> cases;
    cases.reserve(collections.size());
    for (const Collection& collection : collections)
      cases.push_back(EveryStrategy(rig.InstanceOf(collection.ProblemOf(search))));
    rig.Compile(cases);
    for (const Collection& collection : collections) {
      Specimen specimen(rig, collection.ProblemOf(search),
                        {collection.queries, collection.vectors});
      const std::vector<Elements> expected = specimen.ReferenceOutputs();
      for (const v1::Strategy& strategy : specimen.Strategies()) {
        INFO(collection.name << ": " << specimen.instance().label() << " by "
                             << StrategyText(strategy));
        const std::vector<Elements> found = specimen.OutputsOf(strategy);
        CHECK(found[0] == expected[0]);
        CHECK(std::ranges::equal(found[1], expected[1], is_close));
      }
    }
  }
}

void CheckExtremeDistances(Rig& rig) {
  for (const double unit : {1e19, 1e-25}) {
    const Collection collection{"", 2, {3 * unit, 4 * unit}, {0, 0, 4 * unit, 3 * unit}};
    for (const auto& [metric, expected] : std::map<std::string, Elements>{
             {"euclidean", {5 * unit, std::numbers::sqrt2 * unit}},
             {"cosine", {1, 0.04}},
             {"pearson", {1, 2}},
             {"minkowski p=64", {4 * unit, std::pow(2, 1.0 / 64) * unit}}}) {
      Specimen specimen(rig, collection.ProblemOf("distances metric=" + metric),
                        {collection.queries, collection.vectors});
      for (const v1::Strategy& strategy : specimen.Strategies()) {
        const Elements found = specimen.OutputsOf(strategy)[0];
        CAPTURE(metric, unit, found);
        CHECK(std::ranges::equal(found, expected,
                                 [](double a, double b) { return std::abs(a / b - 1) < 1e-6; }));
      }
    }
  }
}

void CheckNonFiniteNeighbours(Rig& rig) {
  Collection collection{"", 2, {1, 1, 1, 1, NAN, 1}, Elements(1000, NAN)};
  collection.vectors.insert(collection.vectors.end(), {-HUGE_VAL, 0, 1, 2, HUGE_VAL, 0});
  Specimen specimen(rig, collection.ProblemOf("knn k=4 metric=dot"),
                    {collection.queries, collection.vectors});
  for (const v1::Strategy& strategy : specimen.Strategies())
    CHECK(specimen.OutputsOf(strategy)[0] ==
          Elements{502, 501, 500, 0, 502, 501, 500, 0, 0, 1, 2, 3});
}

}  // namespace hone::test
