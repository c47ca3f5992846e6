#include "kernels/measure/energy.h"

#include <future>

#include "kernels/measure/nvml.h"
#include "tuning/measure/trial.h"

namespace hone::kernels {
namespace {

struct Reading {
  unsigned long long millijoules = 0;
  Clock::time_point time;
};

// The counter moves in steps, so only the moment of a step says what it stood at.
StatusOr<Reading> NextStep(const Nvml& nvml) {
  const Clock::time_point start = Clock::now();
  unsigned long long before = 0;
  for (Reading now; nvml.millijoules(nvml.card, &now.millijoules) == 0; before = now.millijoules) {
    now.time = Clock::now();
    if (before != 0 && now.millijoules != before) return now;
    if (now.time - start > Seconds(2)) break;
  }
  return absl::FailedPreconditionError("NVML does not count this GPU's energy; tune for time");
}

// The wait for the first step lets the power settle.
StatusOr<double> Watts(const Nvml& nvml) {
  HONE_ASSIGN_OR_RETURN(const Reading first, NextStep(nvml));
  Reading last = first;
  while (last.time - first.time < 0.6 * kEnergyWindow) {
    HONE_ASSIGN_OR_RETURN(last, NextStep(nvml));
  }
  return 1e-3 * static_cast<double>(last.millijoules - first.millijoules) /
         Seconds(last.time - first.time).count();
}

}  // namespace

StatusOr<double> JoulesPerRun(const std::string& uuid, Device& gpu, const Launch& launch) {
  HONE_ASSIGN_OR_RETURN(const Nvml nvml, Nvml::For(uuid));
  std::future<StatusOr<double>> power = std::async(std::launch::async, Watts, nvml);
  const Clock::time_point start = Clock::now();
  int64_t runs = 0;
  // Batches grow until the pause between two is nothing beside them.
  for (int batch = 1; runs == 0 || power.wait_for(Seconds()) != std::future_status::ready;) {
    const Clock::time_point began = Clock::now();
    for (int i = 0; i < batch; ++i, ++runs) HONE_RETURN_IF_ERROR(launch());
    HONE_RETURN_IF_ERROR(gpu.Wait());
    if (Clock::now() - began < Seconds(0.005)) batch *= 2;
  }
  const Seconds each = Seconds(Clock::now() - start) / runs;
  HONE_ASSIGN_OR_RETURN(const double watts, power.get());
  return watts * each.count();
}

}  // namespace hone::kernels
