// Asks for run-once tuning's turns while the caller goes on.
#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "client/cpp/connection/connection.h"

namespace hone::internal {

// Calls Explore from a thread of its own, which the first request starts. Thread-safe. A forked
// child must neither use nor destroy its parent's.
class ExploreQueue {
 public:
  using Reply = StatusOr<v1::ExploreResponse>;

  explicit ExploreQueue(Connection connection) : connection_(std::move(connection)) {}

  // What is still waiting when the queue is destroyed is sent first.
  std::future<Reply> Send(v1::ExploreRequest request);

 private:
  struct Pending {
    v1::ExploreRequest request;
    std::promise<Reply> reply = {};
  };

  void Deliver(const std::stop_token& stop);

  const Connection connection_;
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable_any added_;
  std::vector<Pending> pending_;
  std::jthread thread_;
};

}  // namespace hone::internal
