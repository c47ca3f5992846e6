#pragma once

#include <atomic>

#include "base/numbers.h"
#include "server/stats/statistics.h"

namespace hone::server {

// What the daemon has done since it started; see GetStatsResponse. Thread-safe.
struct Counters {
  const Clock::time_point start = Clock::now();
  std::atomic<int64_t> retunes = 0;
  std::atomic<int64_t> trials = 0;
  std::atomic<int64_t> executions = 0;
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> refusals = 0;
  Statistics by_operation;

  std::atomic<int64_t> calls_begun = 0;
  std::atomic<int64_t> calls_ended = 0;
};

}  // namespace hone::server
