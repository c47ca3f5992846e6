#pragma once

#include <map>
#include <mutex>

#include "base/file_lock.h"
#include "config/config.h"
#include "storage/store.h"

namespace hone::server {

// The pins of a store that has stand-ins, which a fleet does not carry. They are a bundle beside
// the store's path, which also lists the verdicts that were unpinned. So a daemon that was away
// ends those pins, and keeps any of its own that the bundle has not heard of.
//
// Without stand-ins it does nothing. Thread-safe.
class PinFile {
 public:
  // Puts a verdict in place of the expected one, and returns false if that is no longer the latest.
  using Take = std::function<bool(const storage::VerdictPtr& expected, const Parcel& parcel)>;

  // What these refer to must outlive it.
  PinFile(const Config& config, storage::Store& store, Take take)
      : config_(config), store_(store), take_(std::move(take)) {}

  // Makes the store and the bundle agree, if that has changed.
  Status Follow();

  // Does the same, calls `change`, and saves the store and its pins, while other daemons wait.
  // Returns why those are not saved, as Store::Flush does.
  StatusOr<std::string> Change(const std::function<Status()>& change);

 private:
  using Time = std::optional<std::chrono::nanoseconds>;

  // These need mutex_.
  std::optional<FileLock> Lock() const;
  Status Read();
  Status Write(const std::map<std::string, storage::VerdictPtr>& before);

  std::map<std::string, storage::VerdictPtr> Pins() const;

  const Config& config_;
  storage::Store& store_;
  const Take take_;
  std::mutex mutex_;                           // Guards the rest.
  std::optional<Time> followed_;               // The bundle's time when it was last read.
  std::map<std::string, v1::Verdict> listed_;  // What it had then, by key.
};

// Whether they are one measurement, and are pinned alike.
bool HaveSamePin(const v1::Verdict& one, const v1::Verdict& other);

}  // namespace hone::server
