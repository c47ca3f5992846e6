// Live profiling of the plans that a client launches.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/cpp/connection/connection.h"
#include "kernels/launch/stopwatch.h"

namespace hone::internal {

// Counts one plan's launches, and times a few. It never allocates or waits for that: a time is read
// when the next sample is due, and if it is not there yet, that sample is left out. Thread-safe.
class LaunchSampler {
 public:
  using Switch = std::shared_ptr<const std::atomic<bool>>;

  // `what` has the query and the strategy.
  LaunchSampler(v1::Observation what, std::unique_ptr<kernels::Stopwatch> stopwatch, Switch on,
                int64_t sample_every)
      : what_(std::move(what)),
        on_(std::move(on)),
        sample_every_(sample_every),
        stopwatch_(std::move(stopwatch)) {}

  // Counts a launch. If this is true, make it through Sample.
  bool Count() {
    return on_->load(std::memory_order_relaxed) &&
           (calls_.fetch_add(1, std::memory_order_relaxed) + 1) % sample_every_ == 0;
  }
  Status Sample(kernels::Stream stream, absl::FunctionRef<Status()> launch);

  // Adds what is new since the last time, if anything is.
  void DrainInto(v1::ObserveRequest& report);

 private:
  const v1::Observation what_;
  const Switch on_;
  const int64_t sample_every_;
  std::atomic<int64_t> calls_ = 0;
  std::mutex mutex_;  // Guards the rest.
  const std::unique_ptr<kernels::Stopwatch> stopwatch_;
  int64_t drained_calls_ = 0;
  std::array<float, 64> samples_us_{};
  size_t samples_ = 0;
};

// Reports all its samplers to the daemon now and then, from a thread of its own. Thread-safe.
class Profiler {
 public:
  Profiler(Connection connection, const Config& config);
  ~Profiler();  // Makes a last report.

  // For a plan in the calling thread's CUDA context. Null if that has no room for a stopwatch.
  std::shared_ptr<LaunchSampler> NewSampler(v1::Query query, const v1::Strategy& strategy);

  void Switch(bool on) { *on_ = on; }
  bool on() const { return *on_; }

  // Reports now. What the daemon does not take is lost.
  void Report();

 private:
  const Connection connection_;
  const int64_t sample_every_;
  const Seconds report_every_;
  const std::shared_ptr<std::atomic<bool>> on_;
  std::mutex reporting_;  // Held throughout a report, so that a caller's follows the thread's.
  bool refused_ = false;  // This user may not report. Guarded by reporting_.
  std::mutex mutex_;      // Guards the rest.
  std::vector<std::weak_ptr<LaunchSampler>> samplers_;
  std::jthread thread_;  // Started by the first sampler.
};

}  // namespace hone::internal
