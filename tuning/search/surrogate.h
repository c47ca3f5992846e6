#pragma once

#include <span>
#include <vector>

#include "tuning/search/features.h"

namespace hone {

// A Gaussian process over a finite set of points, whose covariance is exp(-distance), the distance
// being a weighted sum over features. It keeps every point's posterior up to date, so a further
// observation costs one pass over the points for each earlier one. Not thread-safe.
//
// Where it has looked is apart from what it saw, so a batch can be chosen before any of it is
// measured. Values should have a variance of about one.
class Surrogate {
 public:
  Surrogate(size_t points, std::vector<Feature> features);

  // Learns the features' weights from these values, then looks at exactly these points.
  void Fit(std::span<const size_t> points, std::span<const double> values);

  void LookAt(size_t point);
  const std::vector<size_t>& looked_at() const { return looked_at_; }

  // The expected value of every point, given the values of the first points looked at.
  std::vector<float> Means(std::span<const double> values) const;

  const std::vector<float>& variances() const { return variances_; }

 private:
  std::vector<Feature> features_;
  std::vector<double> log_weights_;
  std::vector<size_t> looked_at_;
  // With K = L L' for the points looked at: row i of L^-1 K(looked at, all), and L's diagonal.
  std::vector<std::vector<float>> basis_;
  std::vector<double> pivots_;
  std::vector<float> variances_;
};

}  // namespace hone
