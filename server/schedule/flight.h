#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "base/status.h"
#include "hone/v1/messages.pb.h"
#include "server/access/caller.h"

namespace hone::server {

// What a tune shows to the callers that wait for it. Thread-safe.
class Flight {
 public:
  void Publish(const v1::Progress& progress);
  void Finish(const Status& status);

  // Gives the caller every round from the first on, and returns how the tune ended, or kCancelled
  // if the caller leaves first.
  Status Follow(const Caller& caller);

  bool followed() const { return followers_ > 0; }

  // Fills in how far the search has come.
  void Describe(v1::TuneActivity& activity) const;

 private:
  Status Relay(const Caller& caller);

  std::atomic<int> followers_ = 0;
  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::deque<v1::Progress> rounds_;  // No more than the space has strategies.
  std::optional<Status> outcome_;
};

}  // namespace hone::server
