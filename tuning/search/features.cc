#include "tuning/search/features.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

namespace hone {
namespace {

using Column = std::vector<int64_t>;

// Products of sizes stand for threads, registers and shared memory. Beyond this many sizes, their
// pairs would outnumber anything that a search can learn.
constexpr size_t kMaxPairedSizes = 12;

bool IsRound(int64_t value) {
  return value <= 0 || std::has_single_bit(static_cast<uint64_t>(value));
}

Column Distinct(const Column& column) {
  const std::set<int64_t> values(column.begin(), column.end());
  return {values.begin(), values.end()};
}

// The parameters that look like sizes: positive, and with more than two values.
std::vector<const Column*> SizesOf(const Space& space) {
  std::vector<const Column*> sizes;
  for (const Column& column : std::views::values(space.columns())) {
    Column values = Distinct(column);
    std::erase(values, Space::kAbsent);
    if (values.size() > 2 && values.front() > 0) sizes.push_back(&column);
  }
  return sizes;
}

class Builder {
 public:
  explicit Builder(size_t count) : count_(count) {}

  // Scales `value(i)` to run from 0 to 1. A constant tells nothing, and is left out.
  template <typename Value>
  void Add(double weight, const Value& value, bool categorical = false) {
    std::vector<float> values(count_);
    for (size_t i = 0; i < count_; ++i) values[i] = static_cast<float>(value(i));
    const auto [low, high] = std::ranges::minmax(values);
    if (low == high) return;
    for (float& scaled : values) scaled = (scaled - low) / (high - low);
    features_.push_back({std::move(values), categorical, weight});
  }

  void AddProduct(double weight, const std::vector<const Column*>& sizes) {
    Add(weight, [&](size_t i) {
      double product = 1;
      for (const Column* size : sizes)
        product *= static_cast<double>(std::max<int64_t>((*size)[i], 1));
      return std::log(product);
    });
  }

  std::vector<Feature> Take() { return std::move(features_); }

 private:
  size_t count_;
  std::vector<Feature> features_;
};

}  // namespace

// The weights are where the model's own fitting starts from.
std::vector<Feature> FeaturesOf(const Space& space) {
  Builder features(space.size());
  features.Add(2, [&](size_t i) { return space.names()[i]; }, true);
  for (const Column& column : std::views::values(space.columns())) {
    const Column values = Distinct(column);
    const auto rank = [&](size_t i) {
      return std::ranges::lower_bound(values, column[i]) - values.begin();
    };
    features.Add(values.size() == 2 ? 0.3 : 0.25, rank);
    if (values.size() == 2) continue;
    features.Add(0.06, rank, true);
    features.Add(0.12, [&](size_t i) { return IsRound(column[i]); });
  }

  const std::vector<const Column*> sizes = SizesOf(space);
  if (sizes.size() > 2) features.AddProduct(0.3, sizes);
  for (size_t a = 0; a < sizes.size() && sizes.size() <= kMaxPairedSizes; ++a) {
    for (size_t b = 0; b < a; ++b) {
      features.AddProduct(1 / static_cast<double>(sizes.size() * (sizes.size() - 1)),
                          {sizes[a], sizes[b]});
    }
  }
  features.Add(0.5, [&](size_t i) { return space.costs()[i] > 0 ? 1 / space.costs()[i] : 0; });
  return features.Take();
}

std::vector<float> Roundness(const Space& space) {
  std::vector<float> roundness(space.size());
  for (const Column* size : SizesOf(space)) {
    for (size_t i = 0; i < space.size(); ++i) roundness[i] += IsRound((*size)[i]) ? 1 : 0;
  }
  const float mean =
      std::reduce(roundness.begin(), roundness.end()) / static_cast<float>(space.size());
  for (float& value : roundness) value -= mean;
  return roundness;
}

}  // namespace hone
