// What scores in f32 prove about distances in f64, for the host and the GPU. A search leaves a
// vector unmeasured only if these bounds rule it out.
#pragma once

#include "kernels/families/knn/search.h"

namespace hone::kernels::knn {

// Whether sums of products stay clear of f32's overflow and subnormals, for two vectors whose sums
// of squares both pass.
template <typename T>
bool IsInRange(T squares) {
  return squares >= T(0x1p-80) && squares <= T(0x1p120);
}

// Whether the scores of a vector with these moments prove nothing, unless it is all zeros. They
// then count as minus infinity, so that it is measured for every query.
template <typename T>
bool DefiesScoring(Metric m, const Moments<T>& x, const Ruler& ruler) {
  const bool cancels = m == Metric::kPearson &&
                       x.sum / static_cast<T>(ruler.dim) * x.sum > x.squares * T(1 - 0x1p-30);
  return ByProducts(m) && x.squares == x.squares && (cancels || !IsInRange(x.squares));
}

// What is known of one query in f64.
struct ExactQuery {
  Moments<double> moments;
  double mean;     // Zero but for Pearson's metric.
  double squares;  // About that.

  // Whether its scores prove anything.
  bool IsScored(Metric m, const Ruler& ruler) const {
    if (ruler.dim > 1 << 20) return false;  // The slack is a bound only while it is small.
    if (ByProducts(m)) return moments.squares == 0 || IsInRange(moments.squares);
    return m != Metric::kCanberra || moments.squares <= 0x1p120;
  }

  // No vector is nearer than this, in the order of keys.
  float Floor(Metric m) const {
    if (squares != squares && m < Metric::kHamming) return static_cast<float>(squares);
    if (m == Metric::kDot) return squares == 0 ? 0 : -kInfinity<float>;
    if (ByAngle(m) && squares == 0) return m == Metric::kAngular ? 0.5F : 1;
    return 0;
  }

  // The highest score that a vector within this distance can have been given.
  float Ceiling(Metric m, float rounded, const Ruler& ruler) const {
    if (!IsScored(m, ruler) || !(fabs(rounded) < 0x1p127F)) return kInfinity<float>;
    if (IsScoredExactly(m)) return rounded;
    const double distance = nextafterf(rounded, kInfinity<float>);
    const double slack = ruler.slack;
    double ceiling = m == Metric::kDot ? distance : distance * (1 + slack);
    if (ByAngle(m)) {
      const double cosine = m == Metric::kAngular ? cos(kPi * distance) : 1 - distance;
      ceiling = 2 * slack * sqrt(moments.squares) - cosine * moments.Length(m, ruler);
    }
    if (m == Metric::kEuclidean) ceiling = ceiling * distance - moments.squares * (1 - slack);
    if (m == Metric::kMinkowski) ceiling = pow(ceiling, ruler.p) * (1 + 0x1p-14 + slack);
    ceiling += 0x1p-126 * static_cast<double>(ruler.dim);  // Each term may have underflowed.
    return ceiling < 0x1p127 ? static_cast<float>(ceiling) : kInfinity<float>;
  }

  // For the whole matrix: whether too much may have cancelled or overflowed in the distance that a
  // score stands for. `length` is the query's, and `x` are the vector's terms.
  bool Doubts(Metric m, float distance, float length, Terms x, const Ruler& ruler) const {
    if (!IsScored(m, ruler) || !(fabs(distance) < kInfinity<float>)) return true;
    if (m == Metric::kEuclidean) return distance <= length / 8;
    if (m == Metric::kAngular) return fabs(distance - 0.5F) >= 0.44F;
    if (m == Metric::kMinkowski) return fabs(logf(distance)) * static_cast<float>(ruler.p) >= 60;
    if (m == Metric::kPearson && (x.second * x.second * static_cast<float>(ruler.dim) > 16 ||
                                  static_cast<float>(moments.squares) > 16 * length * length))
      return true;
    return ByAngle(m) && distance <= 1.0F / 64;
  }
};

// What a vector must achieve to be among a query's nearest. By default any may be.
struct Bar {
  Key key = kNoKey;                  // Its own must be less.
  float tying = kInfinity<float>;    // The highest score of one that comes before that key's.
  float beating = kInfinity<float>;  // And of one that comes after.
  float floor = 0;

  // Once the k-th nearest so far has this key.
  static Bar At(Key key, Metric m, const ExactQuery& query, const Ruler& ruler) {
    const float distance = ValueOfKey(key);
    return {key, query.Ceiling(m, distance, ruler),
            query.Ceiling(m, nextafterf(distance, -kInfinity<float>), ruler), query.Floor(m)};
  }

  // Whether vectors from the index `first` on may pass, if none scores less than this.
  bool Admits(float score, u32 first) const {
    return score <= (first < static_cast<u32>(key) ? tying : beating) && KeyOf(floor, first) <= key;
  }
};

}  // namespace hone::kernels::knn
