#pragma once

#include <optional>

#include "client/routing/task_queue.h"

namespace hone::routing {

// When a routed call is made, and under what.
struct Moment {
  int64_t clock = 0;    // The calls that have been routed, up to this one.
  bool in_job = false;  // Other ranks must run the same kernels at the same clock.
  bool wait = false;    // It is to wait for its tune.
  bool always = false;  // It is to run Hone's kernel, even untuned or no faster.
};

// A task's result. A process that is alone takes it as soon as it is there. A rank takes it a
// fixed number of calls after asking, neither sooner nor later, so that all ranks change kernels at
// the same call. Not thread-safe.
template <typename T>
class Awaited {
 public:
  bool pending() const { return result_.valid(); }

  void Ask(TaskQueue& tasks, const Moment& now, std::function<StatusOr<T>()> work) {
    result_ = tasks.Add(std::move(work));
    due_ = now.clock + kLag;
  }

  // Gives the result once. If it is `urgent`, that is now.
  std::optional<StatusOr<T>> Take(const TaskQueue& tasks, const Moment& now, bool urgent) {
    if (!pending()) return std::nullopt;
    if (!urgent && (now.in_job ? now.clock < due_ : !IsReady({}))) return std::nullopt;
    while (!IsReady(std::chrono::milliseconds(20))) {
      if (!tasks.stalled()) continue;
      result_ = {};
      return absl::DeadlineExceededError("the daemon does not answer");
    }
    return result_.get();
  }

 private:
  static constexpr int64_t kLag = 32;  // A millisecond or two: a rank seldom has to wait.

  bool IsReady(std::chrono::milliseconds within) const {
    return result_.wait_for(within) == std::future_status::ready;
  }

  std::future<StatusOr<T>> result_;
  int64_t due_ = 0;
};

}  // namespace hone::routing
