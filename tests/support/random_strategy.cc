#include "tests/support/random_strategy.h"

#include <fmt/ranges.h>

#include "tests/support/check.h"
#include "tests/support/random_refusals.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::test {
namespace {

v1::Strategy AnyStrategy(Dice& dice, const std::string& name, int packs) {
  v1::Strategy strategy = MakeStrategy(v1::STRATEGY_KIND_GPU, name);
  const auto number = [&](const char* parameter, std::initializer_list<int64_t> values) {
    if (const int64_t value = dice.Of(values); value != 0)
      (*strategy.mutable_parameters())[parameter] = value;
  };
  const auto word = [&](const char* parameter, std::initializer_list<const char*> words) {
    (*strategy.mutable_words())[parameter] = dice.Of(words);
  };
  if (name == "hopper") {
    number("swap", {0, 0, 0, 1});
    number("tile_m", {64, 128, 256});
    number("tile_n", {8, 16, 48, 64, 64, 96, 128, 144, 192, 256});
    number("consumers", {1, 2, 2});
    number("ping_pong", {0, 1});
    number("cluster_m", {1, 1, 2, 4});
    number("cluster_n", {1, 1, 2, 4});
    number("cluster_k", {1, 1, 1, 1, 1, 2, 2, 3, 4, 8});
    number("stream_k", {0, 0, 0, 1, 2});
    number("stages", {2, 3, 4, 7});
    number("group", {1, 3, 8});
  } else if (name == "gemv") {
    number("tile_m", {8, 16});
    number("tile_n", {8, 16, 24, 32});
    number("warps", {1, 3, 4, 8, 16});
    number("depth", {1, 2, 4});
  } else if (name == "portable") {
    for (const char* side : {"tile_m", "tile_n"}) number(side, {32, 64, 128, 256});
    number("tile_k", {16, 32, 64, 128});
    for (const char* side : {"warps_m", "warps_n"}) number(side, {1, 2, 2, 4});
    number("stages", {2, 3, 5});
    number("vector", {4, 8, 16});
    for (const char* flag : {"swizzled", "precomputed", "interleaved"}) number(flag, {0, 1});
    word("loading", {"cyclic", "strided", "tilewise"});
    for (const char* side : {"transfer_a", "transfer_b"})
      word(side, {"plain", "async", "async", "tma", "tma"});
  } else if (name == "patch") {
    number("rows", {1, 2, 3, 7});
    for (const char* side : {"warps_x", "warps_y", "warps_k"}) number(side, {1, 1, 2, 4});
    number("tile_k", {8, 16, 24, 32, 48, 64});
    number("slab", {0, 0, 0, 4, 4, 8, 16, 24, 64});
  }
  if (name == "simple") return strategy;
  if (packs > 0) (*strategy.mutable_parameters())["pack"] = 1 + dice.Below(packs);
  number("overlap", {0, 1});
  return strategy;
}

}  // namespace

std::optional<v1::Strategy> RandomStrategy(Dice& dice, const ProblemInstance& instance,
                                           const std::string& name, int packs,
                                           const Extras& extras) {
  std::set<std::string> reasons;
  // Packing makes nearly anything eligible, so it mostly comes last.
  for (int draw = dice.OneIn(8) ? 200 : 0; draw < 10'000; ++draw) {
    if (draw == 400 && IsExcused(instance, reasons)) return std::nullopt;
    v1::Strategy strategy = AnyStrategy(dice, name, draw >= 200 ? packs : 0);
    for (const auto& [parameter, values] : extras)
      (*strategy.mutable_parameters())[parameter] = values[dice.Below(std::ssize(values))];
    if (Accepts(instance, strategy, reasons)) return strategy;
  }
  FAIL_CHECK(fmt::format("{} has no {}: {}", instance.label(), name, fmt::join(reasons, "; ")));
  return std::nullopt;
}

Candidates DefaultAndRandom(Dice& dice, const ProblemInstance& instance, int count) {
  const std::vector<v1::Strategy> offered = OfferedStrategies(instance);
  Candidates candidates{instance, {offered.front()}};
  for (int i = 0; i < count; ++i)
    candidates.strategies.push_back(offered[dice.Below(std::ssize(offered))]);
  return candidates;
}

v1::Tensor RandomLines(Dice& dice, v1::DType dtype, const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size());
  const bool plain = dice.OneIn(2);
  int64_t next = plain || !dice.OneIn(6) ? 1 : 2;
  for (size_t i = shape.size(); i-- > 0;)
    next = (strides[i] = next) * shape[i] + (plain ? 0 : dice.Of({0, 0, 3, 8}));
  v1::Tensor tensor = MakeTensor(dtype, shape, strides);
  if (!plain && dice.OneIn(3)) tensor.set_alignment(ElementBytes(dtype) << dice.Below(2));
  return tensor;
}

}  // namespace hone::test
