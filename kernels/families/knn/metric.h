// The metrics, for the host and the GPU.
//
// A search ranks vectors by a score, which is quick to compute in f32 and rises with the distance.
// It then measures in f64 every vector that bounds.h cannot rule out.
#pragma once

#include "kernels/device/element.h"

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace hone::kernels::knn {

#ifndef __CUDACC_RTC__
using std::fabs;
using std::pow;
using std::sqrt;
#endif

enum class Metric {
  kDot,
  kCosine,
  kAngular,
  kPearson,
  kEuclidean,
  kManhattan,
  kChebyshev,
  kMinkowski,
  kCanberra,
  kHamming,
  kJaccard,
  kDice
};

// Its scores come from dot products, which tensor cores can make.
constexpr bool ByProducts(Metric m) { return m <= Metric::kEuclidean; }
constexpr bool ByAngle(Metric m) { return m >= Metric::kCosine && m <= Metric::kPearson; }
constexpr bool BySets(Metric m) { return m >= Metric::kJaccard; }

// Whether the score is the distance itself, so that a tie needs no measuring.
constexpr bool IsScoredExactly(Metric m) {
  return m == Metric::kChebyshev || m >= Metric::kHamming;
}

// How many numbers a score needs to know of each vector, and of each query.
constexpr int VectorTerms(Metric m) {
  if (m == Metric::kPearson) return 2;
  return ByProducts(m) || BySets(m) ? 1 : 0;
}
constexpr int QueryTerms(Metric m) {
  if (m == Metric::kPearson) return 2;
  return m == Metric::kDot || m >= Metric::kHamming ? 1 : 0;
}

struct Ruler {
  i64 dim;
  double p;      // Minkowski's exponent.
  double slack;  // Twice the worst relative error of a sum of `dim` terms in f32.
};

inline constexpr double kPi = 3.14159265358979323846;  // NOLINT: device code has no std::numbers.

template <typename T>
T Power(T x, T p) {
#ifdef __CUDACC_RTC__
  if constexpr (kSame<T, float>) return __powf(x, p);
#endif
  return pow(x, p);
}

// Joins two parts of a pair's sum.
template <typename T>
T Joined(Metric m, T a, T b) {
  if (m == Metric::kChebyshev) return a > b || a != a ? a : b;  // NOLINT: a test for NaN.
  return a + b;
}

// What one dimension adds to a pair's sum. It is zero for two zeros.
template <typename T>
T PairTerm(Metric m, T q, T x, T p) {
  if (m == Metric::kEuclidean && kSame<T, double>) return (q - x) * (q - x);
  if (ByProducts(m)) return q * x;
  if (BySets(m)) return ((q != 0) & (x != 0)) ? 1 : 0;
  if (m == Metric::kHamming) return q != x ? 1 : 0;
  const T gap = fabs(q - x);
  if (m == Metric::kMinkowski) return Power(gap, p);
  return m == Metric::kCanberra ? gap / (gap == 0 ? 1 : fabs(q) + fabs(x)) : gap;
}

// Of one vector. For sets, its elements count as 0 or 1.
template <typename T>
struct Moments {
  T sum = 0;
  T squares = 0;

  void Add(Metric m, T x) {
    if (m == Metric::kPearson) sum += x;
    squares += BySets(m) ? static_cast<T>(x != 0) : x * x;
  }

  // The length of the vector, less its mean for Pearson's metric.
  T Length(Metric m, const Ruler& ruler) const {
    if (m != Metric::kPearson) return sqrt(squares);
    const T centred = squares - sum * sum / static_cast<T>(ruler.dim);
    return centred <= squares * T(0x1p-50) ? 0 : sqrt(centred);
  }
};

// Pearson's cancel, so they take more bits.
template <Metric kMetric>
struct ScoringMoments : Moments<float> {};
template <>
struct ScoringMoments<Metric::kPearson> : Moments<double> {};

struct Terms {
  float first, second;
};

// Where a score's error depends on the vector, these lower the score by as much.
template <typename T>
Terms TermsOfVector(Metric m, const Moments<T>& x, const Ruler& ruler) {
  if (m == Metric::kDot) return {static_cast<float>(sqrt(x.squares)), 0};
  if (!ByAngle(m)) return {static_cast<float>(x.squares * T(BySets(m) ? 1 : 1 - ruler.slack)), 0};
  const T length = x.Length(m, ruler);
  const T inverse = length == 0 ? 0 : 1 / length;
  return {static_cast<float>(-inverse),
          static_cast<float>(x.sum / static_cast<T>(ruler.dim) * inverse)};
}

template <typename T>
Terms TermsOfQuery(Metric m, const Moments<T>& q, const Ruler& ruler) {
  if (m == Metric::kDot) return {static_cast<float>(ruler.slack * sqrt(q.squares)), 0};
  if (m == Metric::kHamming) return {static_cast<float>(ruler.dim), 0};
  return {static_cast<float>(BySets(m) ? q.squares : q.sum),
          static_cast<float>(ruler.slack * sqrt(q.squares * static_cast<T>(ruler.dim)))};
}

inline float Score(Metric m, float pair, Terms x, Terms q) {
  if (m == Metric::kDot) return -pair - x.first * q.first;
  if (m == Metric::kEuclidean) return x.first - 2 * pair;
  if (m == Metric::kPearson) return pair * x.first + x.second * q.first - fabs(x.second) * q.second;
  if (m == Metric::kHamming) return pair / q.first;
  if (!BySets(m)) return ByAngle(m) ? pair * x.first : pair;
  const float sizes = x.first + q.first;
  const float whole = m == Metric::kDice ? sizes : sizes - pair;
  return (sizes - 2 * pair) / (whole < 1 ? 1 : whole);
}

// The distance that a score stands for. Here and below, that of kDot is minus the product.
template <typename T>
T DistanceOfScore(Metric m, T score, T query_length, const Ruler& ruler) {
  if (ByAngle(m)) {
    const T cosine = query_length == 0 ? score * 0 : -score / query_length;
    return m == Metric::kAngular ? T(acos(cosine) / T(kPi)) : 1 - cosine;
  }
  if (m == Metric::kEuclidean) return sqrt(score + query_length * query_length);
  return m == Metric::kMinkowski ? pow(score, T(1 / ruler.p)) : score;
}

// From sums in f64. For Pearson's metric they are those of the vectors less their means.
inline float ExactDistance(Metric m, double pair, double q_squares, double x_squares,
                           const Ruler& ruler) {
  double distance = -pair;
  if (m == Metric::kHamming) {
    distance = pair / static_cast<double>(ruler.dim);
  } else if (ByAngle(m)) {
    double cosine = q_squares * x_squares == 0 ? 0 : pair / sqrt(q_squares * x_squares);
    if (fabs(cosine) > 1 - 0x1p-48) cosine = cosine < 0 ? -1 : 1;
    distance = DistanceOfScore(m, -cosine, 1.0, ruler);
  } else if (BySets(m)) {
    const double either = q_squares + x_squares - pair;
    distance = either == 0 ? 0 : (either - pair) / (m == Metric::kDice ? either + pair : either);
  } else if (m != Metric::kDot) {
    distance = DistanceOfScore(m, pair, 0.0, ruler);
  }
  return static_cast<float>(distance);
}

}  // namespace hone::kernels::knn
