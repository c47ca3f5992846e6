#pragma once

#include <condition_variable>
#include <deque>

#include "hone/v1/live.pb.h"
#include "server/access/caller.h"
#include "storage/store.h"

namespace hone::server {

// Tells those who watch which keys get a new verdict. Thread-safe.
class VerdictFeed {
 public:
  // The store must outlive it.
  explicit VerdictFeed(storage::Store& store);

  // As service.proto describes it. It returns when the caller has left, or `send` fails.
  Status Watch(const v1::WatchRequest& request, const Caller& caller,
               const std::function<bool(const v1::WatchResponse&)>& send);

 private:
  void Hear(const storage::VerdictPtr& verdict);

  storage::Store& store_;
  std::mutex mutex_;  // Guards the next three.
  std::condition_variable heard_;
  std::deque<storage::VerdictPtr> recent_;
  int64_t count_ = 0;  // In all.
  const storage::Store::Subscription subscription_;
};

}  // namespace hone::server
