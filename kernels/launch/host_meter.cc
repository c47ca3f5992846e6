#include "kernels/launch/host_meter.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

#include <algorithm>
#include <ctime>

namespace hone::kernels {
namespace {

UniqueFd OpenCounter(HostMeter::Event event) {
  perf_event_attr wanted{};
  wanted.size = sizeof wanted;
  wanted.type = event.type;
  wanted.config = event.config;
  wanted.inherit = wanted.exclude_kernel = wanted.exclude_hv = 1;
  return UniqueFd(
      static_cast<int>(syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

}  // namespace

HostMeter::HostMeter()
    : HostMeter({PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
                {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES}) {}

HostMeter::HostMeter(Event references, Event misses)
    : counters_{OpenCounter(references), OpenCounter(misses)} {}

HostMeter::Reading HostMeter::Start() const {
  Reading reading;
  for (size_t i = 0; i < counters_.size(); ++i) {
    if (uint64_t count = 0; counters_[i] && read(counters_[i].get(), &count, sizeof count) > 0)
      reading.counts[i] = count;
  }
  if (timespec cpu{}; clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu) == 0)
    reading.cpu = std::chrono::seconds(cpu.tv_sec) + std::chrono::nanoseconds(cpu.tv_nsec);
  reading.time = Clock::now();
  return reading;
}

v1::Sample HostMeter::Since(const Reading& start) const {
  const Seconds duration = std::max<Seconds>(Clock::now() - start.time, Clock::duration(1));
  v1::Sample sample;
  sample.set_duration_us(1e6 * duration.count());
  if (!start.cpu && !start.counts[0]) return sample;
  const Reading end = Start();
  if (start.cpu && end.cpu)
    sample.set_cpu_utilization((*end.cpu - *start.cpu) /
                               std::max<Seconds>(end.time - start.time, duration));
  const auto counted = [&](size_t i) {
    return static_cast<double>(end.counts[i].value_or(0) - start.counts[i].value_or(0));
  };
  if (start.counts[0] && start.counts[1] && end.counts[0] && end.counts[1] && counted(0) > 0)
    sample.set_cache_hit_rate(std::max(1 - counted(1) / counted(0), 0.0));
  return sample;
}

}  // namespace hone::kernels
