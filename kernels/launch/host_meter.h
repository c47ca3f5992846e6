#pragma once

#include <array>
#include <optional>

#include "base/numbers.h"
#include "base/unique_fd.h"
#include "hone/v1/live.pb.h"

namespace hone::kernels {

// Samples a call on the host. CPU time is the whole process's. The cache's counters are those of
// the thread that makes this, and of threads that it starts afterwards. Thread-safe.
class HostMeter {
 public:
  // A kind of event, as perf_event_open names it.
  struct Event {
    uint32_t type;
    uint64_t config;
  };
  struct Reading {
    Clock::time_point time;
    std::optional<Seconds> cpu = {};
    std::array<std::optional<uint64_t>, 2> counts = {};
  };

  HostMeter();
  HostMeter(Event references, Event misses);

  Reading Start() const;
  // For a sample of the duration alone, which takes no system call.
  static Reading StartClock() { return {Clock::now()}; }
  v1::Sample Since(const Reading& start) const;

 private:
  std::array<UniqueFd, 2> counters_;  // None where the hardware or the system has none.
};

}  // namespace hone::kernels
