#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "base/event.h"
#include "base/file_lock.h"
#include "server/log/log.h"

namespace hone::server {

// Lets one piece of this daemon's work run on a device at a time, in order of arrival. Thread-safe.
//
// A lock file for each device also keeps the machine's daemons out of each other's timings. Any
// user can hold or spoil that file, so it is a courtesy, and no work depends on getting it.
class Turns {
 public:
  // The right to run work on some devices, until it is destroyed.
  using Turn = std::shared_ptr<void>;

  enum class Purpose {
    kServe,    // Never waits for another daemon.
    kMeasure,  // Waits for one, within a bound.
  };

  // `stopping` must outlive this.
  Turns(Log log, const Event& stopping) : log_(std::move(log)), stopping_(stopping) {}

  // Fails only if the daemon is stopping.
  StatusOr<Turn> Take(const std::set<std::string>& devices, Purpose purpose);

  // How many turns are being had or queued for.
  int64_t Load(const std::string& device) const;

  // Whether a measurement is waiting for another daemon.
  bool Awaited(const std::string& device) const;

  // Whether the last measurement went ahead while another process had the device.
  bool Crowded(const std::string& device) const;

 private:
  struct State {
    int64_t arrived = 0;
    int64_t served = 0;
    std::weak_ptr<FileLock> lock;  // All of this daemon's turns share it.
    int awaiting = 0;
    bool crowded = false;
    bool spoiled = false;  // The log has been told that the file cannot be locked.
  };

  StatusOr<Turn> TryLock(const std::string& device);  // Needs mutex_.
  StatusOr<Turn> AwaitLock(const std::string& device);
  Turn Queue(const std::string& device);

  const Log log_;
  const Event& stopping_;
  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable turn_ended_;
  mutable std::map<std::string, State> states_;
};

}  // namespace hone::server
