#include "tuning/live/calibration.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace hone {

double RelativeError(std::span<const float> actual, std::span<const float> exact) {
  double errors = 0;
  double magnitudes = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    const double got = actual[i];
    const double wanted = exact[i];
    if (std::isfinite(got) && std::isfinite(wanted)) {
      errors += (got - wanted) * (got - wanted);
      magnitudes += wanted * wanted;
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return INFINITY;
    }
  }
  return errors == 0 ? 0 : std::sqrt(errors / magnitudes);
}

StatusOr<Calibration> Calibrate(double max_error,
                                const std::function<StatusOr<Rehearsal>(v1::Precision)>& run) {
  HONE_ASSIGN_OR_RETURN(const Rehearsal exact, run(v1::PRECISION_FP32));
  Calibration best;
  double best_us = exact.time_us;
  for (const auto precision : {v1::PRECISION_MIXED, v1::PRECISION_FP16, v1::PRECISION_INT8}) {
    const StatusOr<Rehearsal> reduced = run(precision);
    const Status& status = reduced.status();
    if (absl::IsResourceExhausted(status) || absl::IsFailedPrecondition(status) ||
        absl::IsNotFound(status))
      continue;
    HONE_RETURN_IF_ERROR(status);
    const double error = RelativeError(reduced->output, exact.output);
    if (reduced->time_us >= best_us || error > max_error) continue;
    best = {precision, error};
    best_us = reduced->time_us;
  }
  return best;
}

std::string ScaleOf(std::span<const float> data) {
  uint32_t largest = 0;
  uint64_t sum = 0;
  uint64_t count = 0;
  for (const float value : data) {
    const uint32_t exponent = std::bit_cast<uint32_t>(value) >> 23 & 0xff;
    largest = std::max(largest, exponent);
    sum += exponent;
    count += exponent == 0 ? 0 : 1;
  }
  return fmt::format("{}/{}", largest, sum / std::max<uint64_t>(count, 1));
}

}  // namespace hone
