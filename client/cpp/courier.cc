#include "client/cpp/courier.h"

namespace hone {

std::future<Courier::Reply> Courier::Send(v1::ExploreRequest request) {
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::jthread(std::bind_front(&Courier::Deliver, this));
  letters_.push_back({std::move(request)});
  std::future<Reply> reply = letters_.back().reply.get_future();
  lock.unlock();
  added_.notify_one();
  return reply;
}

void Courier::Deliver(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (added_.wait(lock, stop, [&] { return !letters_.empty(); })) {
    std::vector<Letter> letters = std::exchange(letters_, {});
    lock.unlock();
    Reply reply;
    for (Letter& letter : letters) {
      // A stalled daemon costs one deadline, and not one for each.
      if (!absl::IsDeadlineExceeded(reply.status())) reply = connection_.Explore(letter.request);
      letter.reply.set_value(reply);
    }
    lock.lock();
  }
}

}  // namespace hone
