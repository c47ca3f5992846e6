#include "client/cpp/once/explore_queue.h"

namespace hone::internal {

std::future<ExploreQueue::Reply> ExploreQueue::Send(v1::ExploreRequest request) {
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&ExploreQueue::Deliver, this));
  pending_.push_back({std::move(request)});
  std::future<Reply> reply = pending_.back().reply.get_future();
  lock.unlock();
  added_.notify_one();
  return reply;
}

void ExploreQueue::Deliver(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (added_.wait(lock, stop, [&] { return !pending_.empty(); })) {
    std::vector<Pending> batch = std::exchange(pending_, {});
    lock.unlock();
    Reply reply;
    for (Pending& pending : batch) {
      // A stalled daemon costs one deadline, and not one for each.
      if (!absl::IsDeadlineExceeded(reply.status())) reply = connection_.Explore(pending.request);
      pending.reply.set_value(reply);
    }
    lock.lock();
  }
}

}  // namespace hone::internal
