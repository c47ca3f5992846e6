// Run-once tuning, for work that cannot be repeated.
#pragma once

#include "base/fork_safe_mutex.h"
#include "base/lru_cache.h"
#include "client/cpp/once/explore_queue.h"

namespace hone {

using Shapes = std::vector<std::vector<int64_t>>;

// Does the work in the named way, and has finished it when it returns.
using Work = std::function<Status(const std::string& strategy)>;

namespace internal {

// Takes turns from the daemon's Explore, and reports their times. Thread-safe.
class OnceTuner {
 public:
  explicit OnceTuner(Connection connection)
      : connection_(std::move(connection)), queue_(std::make_unique<ExploreQueue>(connection_)) {}
  ~OnceTuner();

  // As Client::ExecuteWithTuning.
  Status Execute(const std::string& operation, const Shapes& shapes, const Work& work,
                 const std::vector<std::string>& strategies);

  void Clear();

 private:
  class Key;

  const Connection connection_;
  std::unique_ptr<ExploreQueue> queue_;
  ForkSafeMutex mutex_;
  LruCache<std::shared_ptr<Key>> keys_{4096};  // Guarded by mutex_.
};

}  // namespace internal
}  // namespace hone
