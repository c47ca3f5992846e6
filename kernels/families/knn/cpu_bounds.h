// What the CPU's scores in f32 prove about distances in f64. A search leaves a vector unmeasured
// only if these bounds rule it out.
#pragma once

#include <algorithm>

#include "kernels/families/knn/search.h"

namespace hone::knn {

// A Ruler's slack, which holds in the worst case: matmul's kernel adds up to kMostChain products in
// a row, and the other loops at most a quarter of the dimensions.
inline constexpr i64 kMostChain = 256;
inline double CpuSlack(i64 dim) {
  return 0x1p-24 * static_cast<double>(64 + dim + 2 * std::min(dim, kMostChain)) / 2;
}

// Whether the score is the distance itself, so that a tie needs no measuring.
constexpr bool IsScoredExactly(Metric m) {
  return m == Metric::kChebyshev || m >= Metric::kHamming;
}

// Whether sums of products stay clear of f32's overflow and subnormals, for two vectors whose sums
// of squares both pass.
inline bool IsInRange(double squares) { return squares >= 0x1p-80 && squares <= 0x1p120; }

enum class Standing {
  kScored,
  kUnscored,  // Its scores prove nothing, so it is measured for every query.
  kSurplus,   // At least k copies come before it, so it is never among the nearest.
};

// What scores need to know of a vector.
struct VectorNote {
  Terms terms{};
  Standing standing = Standing::kScored;
};

// One query, for measuring in f64.
struct ExactQuery {
  const float* values;
  Moments<double> moments;
  double mean;     // Zero but for Pearson's metric.
  double squares;  // About that.

  Terms TermsFor(Metric m, const Ruler& ruler) const {
    if (m == Metric::kDot) return {static_cast<float>(ruler.slack * sqrt(squares)), 0};
    if (m == Metric::kHamming) return {static_cast<float>(ruler.dim), 0};
    return TermsOfQuery(m, moments, ruler);
  }

  // Whether its scores prove anything.
  bool IsScored(Metric m, const Ruler& ruler) const {
    if (ruler.dim > 1 << 22) return false;  // The slack is a bound only while it is small.
    if (ByProducts(m)) return moments.squares == 0 || IsInRange(moments.squares);
    return m != Metric::kCanberra || moments.squares <= 0x1p120;
  }

  // No vector is nearer than this, in the order of keys.
  float Floor(Metric m) const {
    if (std::isnan(squares) && m < Metric::kHamming) return static_cast<float>(squares);
    if (m == Metric::kDot) return squares == 0 ? 0 : -kInfinity<float>;
    if (ByAngle(m) && squares == 0) return m == Metric::kAngular ? 0.5F : 1;
    return 0;
  }

  // The highest score that a vector within this distance can have been given.
  float CeilingOf(Metric m, float distance, const Ruler& ruler) const {
    if (!IsScored(m, ruler) || !(distance < 0x1p127F)) return kInfinity<float>;
    if (IsScoredExactly(m)) return distance;
    const float unrounded = std::nextafter(distance, kInfinity<float>);
    // Each of Minkowski's powers may have been rounded up to a subnormal.
    return Ceiling(m, unrounded, moments, 0, ruler) + 0x1p-126F * static_cast<float>(ruler.dim);
  }
};

// A dot product's score is lowered by its own vector's error, which is unbounded in any other.
inline float CpuScore(Metric m, float pair, Terms x, Terms q) {
  if (m == Metric::kDot) return -pair - x.first * q.first;
  if (m == Metric::kHamming) return pair / q.first;
  if (!BySets(m)) return Score(m, pair, x, q);
  const float sizes = x.first + q.first;
  return (sizes - 2 * pair) / std::max(m == Metric::kDice ? sizes : sizes - pair, 1.0F);
}

}  // namespace hone::knn
