#include "client/routing/demand.h"

namespace hone::routing {
namespace {

constexpr Seconds kShortestWindow{1};  // Or a step's first layers would seem to be all of it.
constexpr std::chrono::seconds kWindow(4);
constexpr int kRemembered = 8;

class HostStopwatch final : public kernels::Stopwatch {
 public:
  bool Start(kernels::Stream) override {
    start_ = Clock::now();
    return true;
  }
  void Stop(kernels::Stream) override { time_us_ = 1e6 * Seconds(Clock::now() - start_).count(); }
  std::optional<double> Take() override { return std::exchange(time_us_, std::nullopt); }

 private:
  Clock::time_point start_;
  std::optional<double> time_us_;
};

}  // namespace

double Demand::CallsPerSecond() {
  const Clock::time_point now = Clock::now();
  const auto calls = static_cast<double>(calls_);
  const double rate = std::max(calls - calls_before_window_, 0.0) /
                      std::max<Seconds>(now - window_start_, kShortestWindow).count();
  if (now - window_start_ > kWindow) {
    window_start_ = now - kWindow;
    calls_before_window_ = calls - rate * Seconds(kWindow).count();
  }
  return rate;
}

void Demand::Time(const LibraryCall& call, absl::FunctionRef<void()> run) {
  if (!stopwatch_)
    stopwatch_ = call.gpu < 0 ? std::make_unique<HostStopwatch>()
                              : kernels::Stopwatch::New().value_or(nullptr);
  Quickest();
  // The first call also loads the rival's code.
  const bool timing = stopwatch_ && calls_ != 1 && stopwatch_->Start(call.stream());
  run();
  if (!timing) return;
  stopwatch_->Stop(call.stream());
  being_timed_ = ProblemsOf(call).value_or(Problems());
}

const Demand::Sample* Demand::Quickest() {
  if (const std::optional<double> time_us = stopwatch_ ? stopwatch_->Take() : std::nullopt) {
    ++samples_;
    if (samples_ == 1 || *time_us < quickest_.time_us || samples_ - quickest_at_ > kRemembered) {
      quickest_ = {std::move(being_timed_), *time_us};
      quickest_at_ = samples_;
    }
  }
  return samples_ < 2 ? nullptr : &quickest_;
}

}  // namespace hone::routing
