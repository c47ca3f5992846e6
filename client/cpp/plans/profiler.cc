#include "client/cpp/plans/profiler.h"

namespace hone::internal {
namespace {

constexpr int kObservationsAtOnce = 256;

}  // namespace

Status LaunchSampler::Sample(kernels::Stream stream, absl::FunctionRef<Status()> launch) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return launch();
  if (const double earlier_us = stopwatch_->Take().value_or(0);
      earlier_us > 0 && samples_ < samples_us_.size())
    samples_us_[samples_++] = static_cast<float>(earlier_us);
  if (samples_ == samples_us_.size() || !stopwatch_->Start(stream)) return launch();
  HONE_RETURN_IF_ERROR(launch());
  stopwatch_->Stop(stream);
  return OkStatus();
}

void LaunchSampler::DrainInto(v1::ObserveRequest& report) {
  const std::lock_guard lock(mutex_);
  const int64_t calls = calls_;
  if (calls == drained_calls_ && samples_ == 0) return;
  v1::Observation& observation = *report.add_observations() = what_;
  observation.set_calls(calls - std::exchange(drained_calls_, calls));
  for (const float sample_us : std::span(samples_us_).first(std::exchange(samples_, 0)))
    observation.add_samples()->set_duration_us(sample_us);
}

Profiler::Profiler(Connection connection, const Config& config)
    : connection_(std::move(connection)),
      sample_every_(config.sample_every),
      report_every_(config.report_every),
      on_(std::make_shared<std::atomic<bool>>(config.profiling)) {}

Profiler::~Profiler() {
  thread_ = {};
  Report();
}

std::shared_ptr<LaunchSampler> Profiler::NewSampler(v1::Query query, const v1::Strategy& strategy) {
  StatusOr<std::unique_ptr<kernels::Stopwatch>> stopwatch = kernels::Stopwatch::New();
  if (!stopwatch.ok()) return nullptr;
  v1::Observation what;
  *what.mutable_query() = std::move(query);
  *what.mutable_strategy() = strategy;
  auto sampler =
      std::make_shared<LaunchSampler>(std::move(what), *std::move(stopwatch), on_, sample_every_);
  const std::lock_guard lock(mutex_);
  samplers_.push_back(sampler);
  if (!thread_.joinable()) {
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (SleepFor(report_every_, stop)) Report();
    });
  }
  return sampler;
}

void Profiler::Report() {
  const std::lock_guard reporting(reporting_);
  std::unique_lock lock(mutex_);
  std::erase_if(samplers_,
                [](const std::weak_ptr<LaunchSampler>& sampler) { return sampler.expired(); });
  const std::vector<std::weak_ptr<LaunchSampler>> samplers = samplers_;
  lock.unlock();
  v1::ObserveRequest report;
  for (size_t i = 0; i < samplers.size() && !refused_; ++i) {
    if (const std::shared_ptr<LaunchSampler> sampler = samplers[i].lock())
      sampler->DrainInto(report);
    const int count = report.observations_size();
    if (count == 0 || (count < kObservationsAtOnce && i + 1 < samplers.size())) continue;
    const Status status = connection_.Observe(report);
    refused_ = absl::IsPermissionDenied(status);
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) return;
    report.Clear();
  }
}

}  // namespace hone::internal
