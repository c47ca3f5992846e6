// How a client waits: in short slices, so that it can be interrupted, give up, and say what for.
#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "base/numbers.h"

namespace hone {

// While it lives, this thread's waits for the daemon ask `interrupted` now and then, and fail with
// kCancelled once it is true. A long one gives `tell` a line, such as "waiting for the daemon…".
class Interruptible {
 public:
  using Tell = std::function<void(const std::string&)>;

  explicit Interruptible(std::function<bool()> interrupted, Tell tell = {});
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  static const Interruptible* Current();  // Null if the thread has none.

  bool interrupted() const { return interrupted_ && interrupted_(); }
  const Tell& tell() const { return tell_; }

 private:
  std::function<bool()> interrupted_;
  Tell tell_;
  const Interruptible* outer_;
};

namespace internal {

inline Status Interrupted() { return absl::CancelledError("interrupted"); }

// Returns whether the wait is over. It may block for the slice to find out.
using WaitSlice = std::function<bool(std::chrono::milliseconds slice)>;

// Calls `over`, at least once, until it is true. Fails with kDeadlineExceeded after `limit`,
// and with Interrupted() if the thread is. `what` completes "waiting for".
Status WaitFor(const std::function<std::string()>& what, const WaitSlice& over,
               Seconds limit = Seconds::max());

// The same, for something that gives no signal.
Status PollFor(const std::string& what, const std::function<bool()>& happened, Seconds limit);

// Returns false at once if a stop is requested.
bool SleepFor(Seconds time, const std::stop_token& stop);

}  // namespace internal
}  // namespace hone
