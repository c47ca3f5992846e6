// What keeps a process from waiting for the daemon behind its own lease.
#pragma once

#include <list>

#include "base/numbers.h"

namespace hone {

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

 private:
  std::list<Clock::time_point>::iterator place_;
};

}  // namespace hone
