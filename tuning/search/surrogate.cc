#include "tuning/search/surrogate.h"

#include <Eigen/Cholesky>
#include <cmath>

namespace hone {
namespace {

using Eigen::ArrayXf;
using Eigen::ArrayXXd;
using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr double kNoise = 0.01;  // As a share of the values' variance.
constexpr int kFitSteps = 8;
constexpr size_t kFewestFitted = 8;

Eigen::Map<ArrayXf> View(std::vector<float>& values) { return {values.data(), std::ssize(values)}; }
Eigen::Map<const ArrayXf> View(const std::vector<float>& values) {
  return {values.data(), std::ssize(values)};
}

// Any difference in a categorical feature saturates.
float Gain(const Feature& feature) { return feature.categorical ? 1e6F : 1; }

ArrayXXd Distances(const Feature& feature, std::span<const size_t> points) {
  return ArrayXXd::NullaryExpr(
      std::ssize(points), std::ssize(points), [&](Eigen::Index a, Eigen::Index b) {
        return std::min(
            Gain(feature) * std::abs(feature.values[points[a]] - feature.values[points[b]]), 1.0F);
      });
}

// The slope of the values' log likelihood in the distance of each pair of points, with the mean and
// the scale at their most likely.
ArrayXXd LikelihoodSlope(const ArrayXXd& distances, const VectorXd& values) {
  const ArrayXXd covariance = (-distances).exp();
  const MatrixXd identity = MatrixXd::Identity(values.size(), values.size());
  const MatrixXd inverse = (covariance.matrix() + kNoise * identity).llt().solve(identity);
  const VectorXd sums = inverse.rowwise().sum();
  const VectorXd centred = values.array() - sums.dot(values) / sums.sum();
  const VectorXd alpha = inverse * centred;
  const double scale = alpha.dot(centred) / static_cast<double>(values.size()) + 1e-12;
  return -0.5 * (alpha * alpha.transpose() / scale - inverse).array() * covariance;
}

}  // namespace

Surrogate::Surrogate(size_t points, std::vector<Feature> features)
    : features_(std::move(features)), variances_(points, 1) {
  for (const Feature& feature : features_) log_weights_.push_back(std::log(feature.weight));
}

// Resilient propagation, which needs only the gradient's sign. Each weight has a log-normal prior
// about the feature's own, so that a few points cannot carry it far.
void Surrogate::Fit(std::span<const size_t> points, std::span<const double> values) {
  const VectorXd observed = Eigen::Map<const VectorXd>(values.data(), std::ssize(values));
  std::vector<double> steps(features_.size(), 0.3);
  std::vector<double> slopes(features_.size(), 0);
  for (int step = 0; step < kFitSteps && points.size() >= kFewestFitted; ++step) {
    ArrayXXd distances = ArrayXXd::Zero(observed.size(), observed.size());
    for (size_t f = 0; f < features_.size(); ++f)
      distances += std::exp(log_weights_[f]) * Distances(features_[f], points);
    const ArrayXXd by_pair = LikelihoodSlope(distances, observed);
    for (size_t f = 0; f < features_.size(); ++f) {
      const double slope =
          std::exp(log_weights_[f]) * (by_pair * Distances(features_[f], points)).sum() -
          (log_weights_[f] - std::log(features_[f].weight));
      if (step > 0) steps[f] *= slope * slopes[f] > 0 ? 1.2 : 0.5;
      log_weights_[f] += std::copysign(steps[f], slope);
      slopes[f] = slope;
    }
  }

  looked_at_.clear();
  basis_.clear();
  pivots_.clear();
  View(variances_).setOnes();
  for (const size_t point : points) LookAt(point);
}

void Surrogate::LookAt(size_t point) {
  std::vector<float> row(variances_.size(), 0);
  auto covariance = View(row);
  for (size_t f = 0; f < features_.size(); ++f) {
    const Feature& feature = features_[f];
    covariance -= static_cast<float>(std::exp(log_weights_[f])) *
                  (Gain(feature) * (View(feature.values) - feature.values[point]).abs()).min(1.0F);
  }
  covariance = covariance.exp();
  for (const std::vector<float>& earlier : basis_) covariance -= earlier[point] * View(earlier);

  pivots_.push_back(std::sqrt(variances_[point] + kNoise));
  covariance /= static_cast<float>(pivots_.back());
  View(variances_) = (View(variances_) - covariance.square()).max(0.0F);
  basis_.push_back(std::move(row));
  looked_at_.push_back(point);
}

std::vector<float> Surrogate::Means(std::span<const double> values) const {
  // Solves L x = values and L x = 1, which give the most likely constant mean.
  VectorXd whitened(std::ssize(values));
  VectorXd ones(std::ssize(values));
  for (int i = 0; i < whitened.size(); ++i) {
    const VectorXd row =
        VectorXd::NullaryExpr(i, [&](Eigen::Index j) { return basis_[j][looked_at_[i]]; });
    whitened[i] = (values[i] - row.dot(whitened.head(i))) / pivots_[i];
    ones[i] = (1 - row.dot(ones.head(i))) / pivots_[i];
  }
  const double constant = values.empty() ? 0 : ones.dot(whitened) / ones.squaredNorm();
  std::vector<float> means(variances_.size(), static_cast<float>(constant));
  for (int i = 0; i < whitened.size(); ++i)
    View(means) += static_cast<float>(whitened[i] - constant * ones[i]) * View(basis_[i]);
  return means;
}

}  // namespace hone
