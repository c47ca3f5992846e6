#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <set>

#include "base/numbers.h"

namespace hone::server {

// Stops a set of processes for as long as anybody holds them paused. Thread-safe.
class ProcessPauser {
 public:
  using Hold =
      std::shared_ptr<void>;  // In force until it is destroyed, which the pauser must outlive.

  Hold Pause();

  // Adds a process to the set, with the process group that it leads.
  Hold Attach(pid_t pid);

  // For how long they have been paused in all, so that a deadline can leave that out.
  Seconds paused_for() const;

 private:
  mutable std::mutex mutex_;  // Guards the rest.
  std::set<pid_t> pids_;
  int holders_ = 0;
  Clock::time_point since_;
  Seconds before_{};
};

}  // namespace hone::server
