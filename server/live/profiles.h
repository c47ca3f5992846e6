#pragma once

#include <deque>
#include <mutex>
#include <span>

#include "base/lru_cache.h"
#include "config/config.h"
#include "hone/v1/live.pb.h"
#include "server/access/user.h"
#include "tuning/family/registry.h"
#include "tuning/live/drift.h"

namespace hone::server {

// Real calls of one strategy on one problem.
struct Calls {
  const v1::Strategy& strategy;
  v1::Runner runner;
  int64_t count;
  const google::protobuf::RepeatedPtrField<v1::Sample>& samples;
};

// Refuses what no client could have measured.
Status CheckCalls(const Calls& calls);

// How strategies do in real use. Those that were used longest ago are forgotten. Thread-safe.
class Profiles {
 public:
  struct Trend {
    bool drifted = false;  // The strategy has stayed slower than it was.
    bool hot = false;      // It has had another live.hot_calls.
  };

  explicit Profiles(const Config& config);

  Trend Add(const ProblemInstance& instance, const Calls& calls);

  // For a drift that could not be acted on: the next calls of the same strategy report it again.
  void Postpone(const ProblemInstance& instance, const Calls& calls);

  // Until `take` returns false.
  void List(const v1::ListProfilesRequest& request, const User& viewer,
            const std::function<bool(v1::Profile)>& take) const;

 private:
  // As a Sample, with NaN for what is absent.
  struct Point {
    float duration_us;
    float cpu_utilization;
    float cache_hit_rate;
  };
  struct Series {
    v1::Profile profile;  // Without its history.
    std::string operation;
    std::string owner;
    double bytes = 0;
    std::deque<Point> history;
    Drift drift;
    bool postponed = false;
  };
  // A key's drifts lately, by any strategy: each makes the next harder, so it cannot flap.
  struct Alarms {
    int count = 0;
    Clock::time_point last;
  };

  static std::shared_ptr<Series> NewSeries(const ProblemInstance& instance, const Calls& calls);
  static v1::Sample SampleOf(const Point& point, double bytes);
  void Append(Series& series, const v1::Sample& sample) const;

  const double weight_;
  const size_t history_;
  const int64_t hot_calls_;
  mutable std::mutex mutex_;  // Guards the rest, and each Series.
  LruCache<std::shared_ptr<Series>> series_;
  LruCache<Alarms> alarms_;
};

}  // namespace hone::server
