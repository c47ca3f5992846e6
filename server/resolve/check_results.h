#pragma once

#include <mutex>

#include "base/lru_cache.h"
#include "storage/store.h"

namespace hone::server {

// Keeps the results of checks, as trials in the store. A caller's code runs only at sizes where it
// has passed one, whatever it has won elsewhere. Thread-safe.
class CheckResults {
 public:
  explicit CheckResults(storage::Store& store) : store_(store) {}  // It must outlive this.

  // None if it has not been checked. A pass that was asked for lately does not wait for the disk.
  std::optional<v1::Trial> Find(const std::string& key, const v1::Strategy& strategy) const;

  void Add(const std::string& key, const v1::Trial& trial);

 private:
  storage::Store& store_;
  mutable std::mutex mutex_;
  mutable LruCache<v1::Trial> recent_{
      4096};  // No failures: `forget` ends those. Guarded by mutex_.
};

}  // namespace hone::server
