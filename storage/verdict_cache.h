#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>
#include <optional>

#include "storage/heads.h"

namespace hone::storage {

struct StoredVerdict {
  VerdictPtr verdict;
  std::string unsaved_reason = {};  // Empty once it is on disk.
};

// Connections that only read a store, so that they never wait for its writer.
struct Readers {
  Database of_keys;
  Database of_all;  // A listing takes seconds, and must hold up no look-up.
};

// A VerdictCache knows each key's latest verdict. It holds the recent ones in memory, and reads the
// others from the file when they are asked for. It also holds the pins, what the file lacks as yet,
// and whatever a caller still holds: so while a verdict is the latest, it has one address.
//
// Without readers, it holds them all. Thread-safe.
class VerdictCache {
 public:
  // Hears of what goes wrong in a read. A key that cannot be read has no verdict meanwhile.
  using Complain = std::function<void(const Status& status, const Damages& damages)>;

  // `held` must include the pins. `count` is of all keys.
  VerdictCache(std::optional<Readers> readers, const std::vector<VerdictPtr>& held, int64_t count,
               Complain complain);

  // The verdict is null if there is none. Peek keeps nothing that it has had to read.
  StoredVerdict Find(const std::string& key) { return Get(key, true); }
  StoredVerdict Peek(const std::string& key) { return Get(key, false); }

  // In no order. A change during the call may be missed.
  void ForEachHead(const std::function<void(const v1::Verdict& head)>& visit);
  void ForEachMember(const Region& region, const std::function<void(const Member&)>& visit);

  // Those in memory that are wanted. `is_wanted` must be quick.
  std::vector<VerdictPtr> Held(const std::function<bool(const Record&)>& is_wanted) const;

  // Returns whether the key still had `expected`, which must come from Find. Either may be null.
  // It reads nothing, and holds the change until NoteWrite says that it is saved.
  bool Swap(const std::string& key, const VerdictPtr& expected, VerdictPtr verdict);
  void NoteWrite(const std::string& key, const VerdictPtr& verdict, std::string unsaved_reason);

  int64_t count() const { return count_; }
  void set_count(int64_t count) { count_ = count; }

  // Lets the keys go that were asked for longest ago, if it has more than `most`. Returns their
  // verdicts.
  std::vector<VerdictPtr> Trim(size_t most);

  // From now on, it knows only what it holds.
  void CloseReaders();

 private:
  struct Entry {
    StoredVerdict stored;  // With no verdict, it says that the key has none.
    int64_t asked = 0;
  };
  using Unfiled = absl::flat_hash_map<std::string, VerdictPtr>;

  StoredVerdict Get(const std::string& key, bool keeps);
  std::optional<StoredVerdict> Recall(const std::string& key, bool keeps);
  Unfiled UnfiledOnes(std::optional<uint64_t> form = {}) const;

  const Complain complain_;
  std::atomic<int64_t> count_;

  // These are taken in this order. Closing the readers takes all three.
  std::mutex of_all_mutex_;
  std::mutex of_keys_mutex_;
  mutable std::mutex mutex_;  // Guards the entries.
  std::optional<Readers> readers_;
  absl::flat_hash_map<std::string, Entry> entries_;
  int64_t questions_ = 0;
};

}  // namespace hone::storage
