#include "tests/support/random_knn.h"

#include "base/numbers.h"
#include "kernels/families/builtin.h"
#include "tuning/problem/tensor.h"

namespace hone::test {

v1::Problem RandomSearch(Dice& dice, int64_t queries, int64_t vectors) {
  v1::Problem problem;
  problem.set_operation(dice.OneIn(5) ? "distances" : "knn");
  auto& attributes = *problem.mutable_attributes();
  attributes["metric"] = dice.OneIn(3)
                             ? dice.Of({"manhattan", "chebyshev", "minkowski", "canberra",
                                        "hamming", "jaccard", "dice"})
                             : dice.Of({"dot", "cosine", "angular", "pearson", "euclidean"});
  if (attributes["metric"] == "minkowski") attributes["p"] = dice.Of({"0.5", "1.5", "3"});
  const v1::DType dtype = dice.Of({v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_F32, v1::DTYPE_I8});
  const int64_t dim =
      dice.OneIn(4) ? 1 + dice.Below(5) : RoundUp(1 + dice.Below(200), dice.Of({1, 4, 16, 16}));
  const int64_t n = 1 + dice.Below(dice.Of({vectors / 100, vectors / 10, vectors, vectors}));
  std::vector<int64_t> shape = {1 + dice.Below(dice.OneIn(2) ? 8 : queries), dim};
  *problem.add_inputs() = RandomLines(dice, dtype, shape);
  *problem.add_inputs() = RandomLines(dice, dtype, {n, dim});
  shape.back() = n;
  if (problem.operation() == "knn") {
    shape.back() = 1 + dice.Below(dice.Of<int64_t>({3, 20, 20, 200, vectors / 8}));
    attributes["k"] = std::to_string(shape.back());
    *problem.add_outputs() = RandomLines(dice, v1::DTYPE_I64, shape);
  }
  *problem.add_outputs() = RandomLines(dice, v1::DTYPE_F32, shape);
  return problem;
}

std::vector<Candidates> RandomSearches(const v1::Environment& gpu, int first_seed, int count) {
  const Registry registry = BuiltinFamilies();
  std::vector<Candidates> cases;
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    Dice dice(seed);
    cases.push_back({registry.Find(RandomSearch(dice, 600, 50'000), gpu).value(), {}});
    auto& [instance, strategies] = cases.back();
    const int64_t threads = dice.Of({256, 256, 1024});
    for (const std::string name : {dice.Of({"hopper", "hopper", "portable"}), "gemv", "stream"}) {
      Extras extras = {
          {"span", {1, 8, 16, 32, 64, 256}}, {"batch", {0, 1}}, {"threads", {threads}}};
      if (name == "hopper" || name == "portable") extras["pointed"] = {0, 1, 1};
      if (name == "gemv") extras.insert({{"tile_v", {8, 16, 32, 64}}, {"depth", {1, 2, 4}}});
      if (name == "stream")
        extras.insert({{"lanes", {1, 4, 32}}, {"tile_q", {1, 2, 8}}, {"tile_v", {1, 4}}});
      if (const auto strategy =
              RandomStrategy(dice, instance, name, extras.contains("tile_v") ? 0 : 3, extras))
        strategies.push_back(*strategy);
    }
  }
  return cases;
}

}  // namespace hone::test
