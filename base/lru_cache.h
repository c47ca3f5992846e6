#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <utility>

#include "base/hash.h"

namespace hone {

// Keeps the most recently used values whose costs fit a capacity, and always the newest.
// Not thread-safe.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // Null if absent. The pointer is valid until the next Put.
  const Value* Find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  void Put(std::string key, Value value, size_t cost = 1) {
    if (const auto found = index_.find(key); found != index_.end()) Erase(found->second);
    entries_.push_front({std::move(key), std::move(value), cost});
    index_.emplace(entries_.front().key, entries_.begin());
    used_ += cost;
    while (used_ > capacity_ && entries_.size() > 1) Erase(std::prev(entries_.end()));
  }

  // Returns whether there was any.
  bool EraseOldest() {
    if (entries_.empty()) return false;
    Erase(std::prev(entries_.end()));
    return true;
  }

  // Calls visit(key, value) for each, the most recently used first.
  void ForEach(const auto& visit) const {
    for (const Entry& entry : entries_) visit(entry.key, entry.value);
  }

  void EraseIf(const auto& unwanted) {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      if (const auto here = entry++; unwanted(here->value)) Erase(here);
    }
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    size_t cost;
  };
  struct QuickHash {
    size_t operator()(std::string_view key) const { return Hash64(key); }
  };
  using Position = typename std::list<Entry>::iterator;

  void Erase(Position entry) {
    used_ -= entry->cost;
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  size_t capacity_;
  size_t used_ = 0;
  std::list<Entry> entries_;                                          // Most recently used first.
  absl::flat_hash_map<std::string_view, Position, QuickHash> index_;  // Keys point into entries_.
};

}  // namespace hone
