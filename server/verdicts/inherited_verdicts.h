#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <unordered_map>

#include "storage/store.h"

namespace hone::server {

// The verdicts that outlast an upgrade: pins, and in a frozen daemon all. An upgrade changes keys,
// so this finds a verdict by its lineage, which is its key without the candidates' checksum and the
// software's versions. The verdict stays under its old key. Thread-safe.
//
// A `definition` is the hash of a submitted kernel's, and otherwise empty: editing a kernel is no
// upgrade.
class InheritedVerdicts {
 public:
  // It follows the store, which must outlive it.
  InheritedVerdicts(storage::Store& store, bool frozen);

  // Of the lineage's verdicts under other keys: a pin, else the newest, else null. Only a pin
  // outlasts a change of the driver or of the CPU's threads. The first call for a definition may
  // read the disk.
  storage::VerdictPtr Find(const v1::Key& key, const std::string& definition) const;

  // In a frozen daemon, the other Record::settings whose buckets serve the key.
  std::vector<uint64_t> EarlierSettings(const v1::Key& key) const;
  bool IsOf(const storage::Record& verdict, const std::string& definition) const;

  // Rises whenever Find may give another verdict.
  int64_t changes() const { return changes_; }

 private:
  struct Entry {
    storage::VerdictPtr verdict;
    std::string platform;
    int64_t created;
  };

  void Follow(const storage::VerdictPtr& before, const storage::VerdictPtr& after);

  storage::Store& store_;
  const bool frozen_;
  std::atomic<int64_t> changes_ = 0;
  mutable std::mutex mutex_;  // Guards the maps.
  std::unordered_multimap<std::string, Entry> lineages_;
  std::unordered_map<std::string, std::set<uint64_t>> settings_;
  mutable LruCache<std::string> definitions_{4096};  // By key.
  const storage::Store::Subscription subscription_;
};

}  // namespace hone::server
