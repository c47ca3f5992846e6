#include "kernels/product/grouping.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/numbers.h"

namespace hone::kernels::product {
namespace {

// The groups' axis, and the other.
struct GroupedAxes {
  int64_t rows, height, across;
};

GroupedAxes AxesOf(const Product& product, int64_t height, int64_t width) {
  const Shape& s = product.shape;
  if (product.groups && product.groups->of_columns) return {s.n, width, CeilDiv(s.m, height)};
  return {s.m, height, CeilDiv(s.n, width)};
}

}  // namespace

double MatricesRead(const Product& product) {
  const auto count = static_cast<double>(product.shape.batch);
  if (!product.groups) return count;
  return count * (1 - std::pow(1 - 1 / count, AxesOf(product, 1, 1).rows));
}

int64_t RowsAtATime(const Product& product) {
  const int64_t rows = AxesOf(product, 1, 1).rows;
  if (!product.groups) return rows;
  return std::min<int64_t>(rows,
                           std::lround(1.5 * static_cast<double>(rows) / MatricesRead(product)));
}

TileOrder PlannedTiles(const Product& product, int64_t height, int64_t width, int band) {
  const GroupedAxes axes = AxesOf(product, height, width);
  if (!product.groups)
    return TileOrder::Of(CeilDiv(axes.rows, height), axes.across, product.shape.batch, band);
  // A group has a tile at least, and its last is half full.
  const double read = MatricesRead(product);
  const double whole = static_cast<double>(axes.rows) / static_cast<double>(axes.height);
  return TileOrder::Of(std::lround(std::max(read, whole + read / 2)), axes.across, 1, band);
}

int64_t MostTiles(const Product& product, int64_t height, int64_t width) {
  const GroupedAxes axes = AxesOf(product, height, width);
  if (!product.groups) return product.shape.batch * CeilDiv(axes.rows, height) * axes.across;
  const int64_t begun = std::min<int64_t>(product.shape.batch, axes.rows);
  return (begun + (axes.rows - begun) / axes.height) * axes.across;
}

std::vector<int> UnevenRouting(int64_t tokens, int64_t top, int64_t experts) {
  std::mt19937 random;
  std::vector<double> shares(experts);
  for (size_t i = 0; i < shares.size(); ++i)
    shares[i] = 1 / (static_cast<double>(i) + static_cast<double>(experts) / 12 + 1);
  std::ranges::shuffle(shares, random);
  std::discrete_distribution<int> draw(shares.begin(), shares.end());
  std::vector<int> chosen;
  while (std::ssize(chosen) < tokens * top) {
    const int expert = draw(random);
    const auto own = chosen.end() - std::ssize(chosen) % top;
    if (top > experts || std::find(own, chosen.end(), expert) == chosen.end())
      chosen.push_back(expert);
  }
  return chosen;
}

}  // namespace hone::kernels::product
