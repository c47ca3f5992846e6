#include "client/routing/task_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "base/numbers.h"

namespace hone::routing {
namespace {

constexpr size_t kMostWaiting = 1024;
constexpr Seconds kStalledAfter{10};  // Enough to start a daemon.
constexpr Seconds kClosingPatience{2};

Status Unrun() { return absl::UnavailableError("the daemon has not been asked"); }

}  // namespace

struct TaskQueue::State {
  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::deque<Task> waiting;
  std::optional<Clock::time_point> busy_since;
  bool started = false;
  bool closed = false;
};

TaskQueue::TaskQueue() : state_(std::make_shared<State>()) {}

bool TaskQueue::stalled() const {
  const std::lock_guard lock(state_->mutex);
  return state_->busy_since && Clock::now() - *state_->busy_since > kStalledAfter;
}

void TaskQueue::Close() {
  std::unique_lock lock(state_->mutex);
  state_->closed = true;
  for (const Task& task : std::exchange(state_->waiting, {})) task(Unrun());
  state_->changed.notify_all();
  state_->changed.wait_for(lock, kClosingPatience, [&] { return !state_->busy_since; });
}

void TaskQueue::Queue(Task task) {
  std::unique_lock lock(state_->mutex);
  if (state_->closed || state_->waiting.size() >= kMostWaiting) {
    task(Unrun());
    return;
  }
  if (!std::exchange(state_->started, true)) std::thread(Serve, state_).detach();
  state_->waiting.push_back(std::move(task));
  lock.unlock();
  state_->changed.notify_all();
}

void TaskQueue::Serve(const std::shared_ptr<State>& state) {
  std::unique_lock lock(state->mutex);
  while (true) {
    state->changed.wait(lock, [&] { return state->closed || !state->waiting.empty(); });
    if (state->closed) return;
    Task task = std::move(state->waiting.front());
    state->waiting.pop_front();
    state->busy_since = Clock::now();
    lock.unlock();
    std::exchange(task, nullptr)(OkStatus());
    lock.lock();
    state->busy_since.reset();
    state->changed.notify_all();
  }
}

}  // namespace hone::routing
