#include "server/schedule/flight.h"

namespace hone::server {

void Flight::Publish(const v1::Progress& progress) {
  const std::lock_guard lock(mutex_);
  rounds_.push_back(progress);
  changed_.notify_all();
}

void Flight::Finish(const Status& status) {
  const std::lock_guard lock(mutex_);
  outcome_ = status;
  changed_.notify_all();
}

void Flight::Describe(v1::TuneActivity& activity) const {
  const std::lock_guard lock(mutex_);
  if (rounds_.empty()) return;
  activity.set_tried(rounds_.back().tried());
  activity.set_planned(rounds_.back().planned());
}

Status Flight::Follow(const Caller& caller) {
  ++followers_;
  const Status outcome = Relay(caller);
  --followers_;
  return outcome;
}

Status Flight::Relay(const Caller& caller) {
  // gRPC gives no signal that a caller has left, so waiting ends now and then to ask.
  constexpr std::chrono::milliseconds kAskEvery(50);
  for (size_t seen = 0; !caller.has_left();) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kAskEvery, [&] { return seen < rounds_.size() || outcome_; });
    if (seen < rounds_.size()) {
      const v1::Progress& round = rounds_[seen++];  // A deque's elements stay where they are.
      lock.unlock();
      if (caller.on_progress) caller.on_progress(round);
    } else if (outcome_) {
      return *outcome_;
    }
  }
  return absl::CancelledError("the caller has left");
}

}  // namespace hone::server
