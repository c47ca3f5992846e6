// What keeps a process from waiting for the daemon behind its own lease.
#pragma once

#include <functional>
#include <list>

#include "base/numbers.h"

namespace hone::internal {

// While it lives, this thread holds a lease, which `release` ends.
class LeaseScope {
 public:
  explicit LeaseScope(std::function<void()> release);
  ~LeaseScope();
  LeaseScope(const LeaseScope&) = delete;
  LeaseScope& operator=(const LeaseScope&) = delete;

 private:
  const std::function<void()> release_;
  const std::function<void()>* const outer_;
};

// Ends the lease that this thread holds, if any. What it is about to wait for might wait for that.
void ReleaseLease();

// Marks a call that may wait for a tune or a device, for as long as it lives. A candidate may have
// handed that call to this thread, and be waiting for it. So another thread's lease ends too, if
// the call began during one of its runs and both last.
class PendingCall {
 public:
  // A call that is likely to wait ends its own thread's lease at once.
  enum class Wait { kLikely, kRare };

  explicit PendingCall(Wait wait = Wait::kLikely);
  ~PendingCall();
  PendingCall(const PendingCall&) = delete;
  PendingCall& operator=(const PendingCall&) = delete;

  // Whether any thread has a call that began at `since` or later, and has lasted long.
  static bool AnyStuckSince(Clock::time_point since);

 private:
  std::list<Clock::time_point>::iterator place_;
};

}  // namespace hone::internal
