#include "bench/cost_fit.h"

#include <Eigen/Cholesky>
#include <cmath>
#include <ranges>

#include "kernels/families/matmul/to_product.h"
#include "kernels/product/main_loops.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/names.h"

namespace hone::bench {
namespace {

using kernels::Hardware;
using kernels::product::GpuLoopOf;

constexpr int kRounds = 30;
constexpr double kNudge = 0.01;   // Of a constant's logarithm, for its derivative.
constexpr double kDamping = 0.3;  // Holds still the constants that the timings say little about.

class Timings {
 public:
  // `entries` must outlive this.
  explicit Timings(const std::vector<v1::Entry>& entries) {
    for (const v1::Entry& entry : entries) Add(entry);
  }

  Eigen::Index size() const { return std::ssize(timings_); }

  // Each timing's log(estimate / time).
  Eigen::VectorXd Errors(Hardware::Refit& constants) const {
    Eigen::VectorXd errors(size());
    for (Eigen::Index i = 0; const Timing& timing : timings_) {
      const Hardware gpu(*timing.gpu, ceilings_.at(timing.gpu->model()), &constants);
      const v1::Strategy& strategy = timing.trial->strategy();
      errors[i++] =
          std::log(GpuLoopOf(strategy)->cost(timing.job, gpu, strategy) / MedianUs(*timing.trial));
    }
    return errors;
  }

 private:
  struct Timing {
    kernels::product::Job job;
    const v1::Environment* gpu;
    const v1::Trial* trial;
  };

  void Add(const v1::Entry& entry) {
    const v1::Key& key = entry.verdict().key();
    if (key.problem().operation() != "matmul" || key.timing_mode() != v1::TIMING_MODE_COLD ||
        key.problem().numerics().precision() != v1::PRECISION_UNSPECIFIED)
      return;
    const v1::Roofline& roofline = entry.verdict().roofline();
    v1::Ceilings& ceilings = ceilings_[key.environment().model()];
    ceilings.set_bytes_per_second(
        std::max(ceilings.bytes_per_second(), roofline.bytes_per_second()));
    double& rate =
        (*ceilings.mutable_operations_per_second())[NameOf(key.problem().inputs(0).dtype())];
    rate = std::max(rate, roofline.operations_per_second());

    const kernels::product::Job job = kernels::matmul::JobOf(key.problem());
    for (const v1::Trial& trial : entry.trials()) {
      const auto* const loop = GpuLoopOf(trial.strategy());
      if (loop != nullptr && !trial.has_failure() && !trial.disturbed() &&
          ParameterOf(trial.strategy(), "pack") == 0 && job.product.loops.empty() &&
          loop->cost(job, Hardware(key.environment()), trial.strategy()) > 0)
        timings_.push_back({job, &key.environment(), &trial});
    }
  }

  std::vector<Timing> timings_;
  std::map<std::string, v1::Ceilings> ceilings_;  // By the card's model.
};

double RootMeanSquare(const Eigen::VectorXd& errors) {
  return errors.norm() / std::sqrt(errors.size());
}

// One step of Levenberg and Marquardt's method, on the logarithms, so that no constant changes
// sign.
Hardware::Refit Improved(const Timings& timings, Hardware::Refit constants, double damping) {
  const Eigen::VectorXd errors = timings.Errors(constants);
  Eigen::MatrixXd slopes(errors.size(), constants.size());
  for (Eigen::Index i = 0; double& value : std::views::values(constants)) {
    const double given = std::exchange(value, value * std::exp(kNudge));
    slopes.col(i++) = (timings.Errors(constants) - errors) / kNudge;
    value = given;
  }
  Eigen::MatrixXd normal = slopes.transpose() * slopes;
  normal.diagonal().array() += damping;
  const Eigen::VectorXd step = normal.llt().solve(-slopes.transpose() * errors);
  for (Eigen::Index i = 0; double& value : std::views::values(constants))
    value *= std::exp(step[i++]);
  return constants;
}

}  // namespace

StatusOr<CostFit> FitCosts(const std::vector<v1::Entry>& entries) {
  const Timings timings(entries);
  if (timings.size() == 0) return BadInput("there is no trial of a matmul on a GPU's main loop");
  CostFit fit;
  fit.timings = timings.size();
  fit.error_before = fit.error_after = RootMeanSquare(timings.Errors(fit.constants));
  double damping = kDamping;
  for (int round = 0; round < kRounds; ++round) {
    Hardware::Refit tried = Improved(timings, fit.constants, damping);
    if (const double error = RootMeanSquare(timings.Errors(tried)); error < fit.error_after) {
      fit.constants = std::move(tried);
      fit.error_after = error;
    } else {
      damping *= 10;
    }
  }
  return fit;
}

}  // namespace hone::bench
