#include "server/live/profiles.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tuning/family/plan.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

constexpr size_t kProfileBytes = 64 << 20;  // Some 500 full histories.
constexpr size_t kSeriesBytes = 2048;
constexpr size_t kMaxAlarms = 4096;
constexpr std::chrono::hours kAlarmsLast(1);
constexpr int kMaxSamples = 256;
constexpr int64_t kMaxCalls = int64_t{1} << 40;

std::string SeriesName(const ProblemInstance& instance, const Calls& calls) {
  return fmt::format("{} {} {}", instance.key().id(), static_cast<int>(calls.runner),
                     StrategyText(calls.strategy));
}

}  // namespace

Status CheckCalls(const Calls& calls) {
  const auto is_sound = [](const v1::Sample& sample) {
    const auto within = [](double value, double least, double most) {
      return value >= least && value <= most;
    };
    return within(sample.duration_us(), 1e-4, 1e12) && within(sample.cpu_utilization(), 0, 1e9) &&
           within(sample.cache_hit_rate(), 0, 1);
  };
  if (calls.samples.size() > kMaxSamples)
    return BadInput("a report has at most {} samples", kMaxSamples);
  if (calls.count < 0 || calls.count > kMaxCalls || !std::ranges::all_of(calls.samples, is_sound))
    return BadInput("a report has an impossible count of calls, duration or rate");
  return OkStatus();
}

Profiles::Profiles(const Config& config)
    : weight_(config.live_weight),
      history_(config.live_history),
      hot_calls_(config.hot_calls),
      series_(kProfileBytes),
      alarms_(kMaxAlarms) {}

Profiles::Trend Profiles::Add(const ProblemInstance& instance, const Calls& calls) {
  const std::string& key = instance.key().id();
  std::string name = SeriesName(instance, calls);
  const std::lock_guard lock(mutex_);
  const auto* const known = series_.Find(name);
  std::shared_ptr<Series> series = known != nullptr ? *known : NewSeries(instance, calls);
  const Alarms* const earlier = alarms_.Find(key);
  const int alarms =
      earlier != nullptr && Clock::now() - earlier->last < kAlarmsLast ? earlier->count : 0;

  const int64_t before = series->profile.calls();
  series->profile.set_calls(std::min(before + calls.count, kMaxCalls << 20));
  Trend trend{.hot = before / hot_calls_ != series->profile.calls() / hot_calls_};
  for (const v1::Sample& sample : calls.samples) {
    Append(*series, sample);
    trend.drifted |= series->drift.Add(sample.duration_us(), alarms);
  }
  if (trend.drifted) alarms_.Put(key, {alarms + 1, Clock::now()});
  trend.drifted |= std::exchange(series->postponed, false);
  const size_t cost = kSeriesBytes + series->history.size() * sizeof(Point);
  series_.Put(std::move(name), std::move(series), cost);
  return trend;
}

void Profiles::Postpone(const ProblemInstance& instance, const Calls& calls) {
  const std::string name = SeriesName(instance, calls);
  const std::lock_guard lock(mutex_);
  if (const auto* const series = series_.Find(name)) (*series)->postponed = true;
}

void Profiles::List(const v1::ListProfilesRequest& request, const User& viewer,
                    const std::function<bool(v1::Profile)>& take) const {
  std::vector<std::shared_ptr<const Series>> listed;
  std::unique_lock lock(mutex_);
  series_.ForEach([&](const std::string&, const std::shared_ptr<Series>& series) {
    if (viewer.Sees(series->owner) &&
        (request.operation().empty() || request.operation() == series->operation))
      listed.push_back(series);
  });
  for (const std::shared_ptr<const Series>& series : listed) {
    v1::Profile profile = series->profile;
    for (size_t i = 0; request.history() && i < series->history.size(); ++i)
      *profile.add_history() = SampleOf(series->history[i], series->bytes);
    lock.unlock();
    if (!take(std::move(profile))) return;
    lock.lock();
  }
}

std::shared_ptr<Profiles::Series> Profiles::NewSeries(const ProblemInstance& instance,
                                                      const Calls& calls) {
  auto series = std::make_shared<Series>();
  series->operation = instance.problem().operation();
  series->owner = instance.key().owner();
  series->bytes = instance.cost().bytes_read + instance.cost().bytes_written;
  v1::Profile& profile = series->profile;
  profile.set_key(instance.key().id());
  profile.set_label(instance.label());
  profile.set_device(instance.environment().model());
  profile.set_runner(calls.runner);
  *profile.mutable_strategy() = calls.strategy;
  for (const std::string& feature :
       FeaturesUsed(calls.strategy, instance.Plan(calls.strategy).value_or(v1::Plan())))
    profile.add_features(feature);
  return series;
}

v1::Sample Profiles::SampleOf(const Point& point, double bytes) {
  v1::Sample sample;
  sample.set_duration_us(point.duration_us);
  if (!std::isnan(point.cpu_utilization)) sample.set_cpu_utilization(point.cpu_utilization);
  if (!std::isnan(point.cache_hit_rate)) sample.set_cache_hit_rate(point.cache_hit_rate);
  if (bytes > 0) sample.set_bytes_per_second(1e6 * bytes / point.duration_us);
  return sample;
}

void Profiles::Append(Series& series, const v1::Sample& sample) const {
  const auto or_absent = [](bool has, double value) {
    return has ? static_cast<float>(value) : NAN;
  };
  if (series.history.size() == history_) series.history.pop_front();
  series.history.push_back({static_cast<float>(sample.duration_us()),
                            or_absent(sample.has_cpu_utilization(), sample.cpu_utilization()),
                            or_absent(sample.has_cache_hit_rate(), sample.cache_hit_rate())});
  series.profile.set_samples(series.profile.samples() + 1);

  const v1::Sample latest = SampleOf(series.history.back(), series.bytes);
  const v1::Sample earlier = series.profile.has_average() ? series.profile.average() : latest;
  v1::Sample& average = *series.profile.mutable_average();
  average.set_duration_us(std::lerp(earlier.duration_us(), latest.duration_us(), weight_));
  const auto blend = [&](auto has, auto get, auto set) {
    if (!(latest.*has)()) return;
    const double start = (((earlier.*has)() ? earlier : latest).*get)();
    (average.*set)(std::lerp(start, (latest.*get)(), weight_));
  };
  using v1::Sample;
  blend(&Sample::has_cpu_utilization, &Sample::cpu_utilization, &Sample::set_cpu_utilization);
  blend(&Sample::has_cache_hit_rate, &Sample::cache_hit_rate, &Sample::set_cache_hit_rate);
  blend(&Sample::has_bytes_per_second, &Sample::bytes_per_second, &Sample::set_bytes_per_second);
}

}  // namespace hone::server
