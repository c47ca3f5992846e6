#pragma once

#include <functional>
#include <future>
#include <memory>

#include "base/status.h"

namespace hone::routing {

// Does what must not hold up a routed call, in order, on a thread that the first task starts.
// Thread-safe.
class TaskQueue {
 public:
  TaskQueue();
  ~TaskQueue() { Close(); }
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;

  // `work` must own all that it uses. If too many are waiting, or this is closed, it fails unrun.
  template <typename T>
  std::future<StatusOr<T>> Add(std::function<StatusOr<T>()> work) {
    auto promise = std::make_shared<std::promise<StatusOr<T>>>();
    std::future<StatusOr<T>> result = promise->get_future();
    Queue([promise, work = std::move(work)](const Status& refusal) {
      promise->set_value(refusal.ok() ? work() : refusal);
    });
    return result;
  }

  // Whether the present task has taken so long that nobody should wait for those behind it.
  bool stalled() const;

  // Waits a little for the present task, and does no more.
  void Close();

 private:
  using Task = std::function<void(const Status& refusal)>;
  struct State;

  void Queue(Task task);
  static void Serve(const std::shared_ptr<State>& state);

  const std::shared_ptr<State> state_;  // The thread shares it, and may outlive this.
};

}  // namespace hone::routing
