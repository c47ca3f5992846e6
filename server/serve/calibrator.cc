#include "server/serve/calibrator.h"

namespace hone::server {
namespace {

constexpr int kCallsPerCalibration = 256;  // Data can change in ways that its scale does not show.

std::span<const float> FloatsOf(std::span<const char> bytes) {
  return {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)};
}

std::string NameOfData(const Execution& execution) {
  const CheckedQuery& query = execution.query;
  std::string name = fmt::format("{}\n{} {}", query.user.name, query.key(), query.max_error);
  for (int slot = 0; slot < query.instance.problem().inputs_size(); ++slot) {
    name += execution.residents.contains(slot)
                ? fmt::format(" @{}", execution.residents.at(slot).resident->id)
                : " " + ScaleOf(FloatsOf(execution.tensors.tensors()[slot]));
  }
  return name;
}

}  // namespace

StatusOr<Calibration> Calibrator::Choose(const Execution& execution, const Run& run) {
  const std::string name = NameOfData(execution);
  std::unique_lock lock(mutex_);
  const Calibrated* const known = calibrated_.Find(name);
  Calibrated calibrated = known != nullptr ? *known : Calibrated{{}, 0};
  lock.unlock();
  if (calibrated.calls_left == 0) {
    const auto rehearse = [&](v1::Precision precision) -> StatusOr<Rehearsal> {
      HONE_ASSIGN_OR_RETURN(const v1::Answer answer, run(precision));
      const std::span<const float> output = FloatsOf(execution.tensors.tensors().back());
      return Rehearsal{answer.time_us() > 0 ? answer.time_us() : answer.lanes(0).end_us(),
                       {output.begin(), output.end()}};
    };
    HONE_ASSIGN_OR_RETURN(calibrated.calibration, Calibrate(execution.query.max_error, rehearse));
    calibrated.calls_left = kCallsPerCalibration;
  }
  --calibrated.calls_left;
  lock.lock();
  calibrated_.Put(name, calibrated);
  lock.unlock();
  return calibrated.calibration;
}

}  // namespace hone::server
