#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "hone/v1/verdict.pb.h"

namespace hone::storage {

// Milliseconds since the Unix epoch.
int64_t UnixMilliseconds();

// Its bytes, with each map in order: strategies then repeat each other, and compress well.
std::string Serialised(const v1::Verdict& verdict);

// All that a look-up needs. It lacks the runners-up, the default, the improvements and the
// explanations; its key has only the id, the operation, the model, the measurer and the owner.
v1::Verdict HeadOf(const v1::Verdict& whole);

// A verdict as memory holds it: in a sixth of the room that the parsed message takes. Thread-safe.
class Record {
 public:
  // The verdict must have a winner. `whole` is the verdict, serialised.
  Record(const v1::Verdict& verdict, std::string_view whole, int64_t used);

  const std::string& id() const { return id_; }  // Its key's.
  int64_t revision() const { return revision_; }
  bool pinned() const { return pinned_; }
  uint64_t form() const { return form_; }        // See FormOf.
  uint64_t setting() const { return setting_; }  // See SettingOf.

  v1::Verdict Head() const;  // See HeadOf. It is quick.
  v1::Verdict Whole() const;

  // Compresses bytes that have much in common with the head, and restores them.
  std::string Pack(std::string_view bytes) const;
  std::string Unpack(std::string_view packed, size_t size) const;

  // When it last answered, in UnixMilliseconds.
  int64_t used() const { return used_.load(std::memory_order_relaxed); }
  void Touch() const { used_.store(UnixMilliseconds(), std::memory_order_relaxed); }

  // Equal for keys that differ only in their problems.
  static uint64_t SettingOf(const v1::Key& key);

  // Equal for an owner's problems that differ only in their sizes.
  static uint64_t FormOf(const std::string& owner, const std::string& form, size_t sizes);
  static uint64_t FormOf(const v1::Verdict& verdict) {
    return FormOf(verdict.key().owner(), verdict.form(), verdict.sizes_size());
  }

 private:
  std::string id_;
  std::string bytes_;  // The head, and then the whole, packed.
  int head_size_;
  int whole_size_;
  int64_t revision_;
  uint64_t form_;
  uint64_t setting_;
  mutable std::atomic<int64_t> used_;
  bool pinned_;
};

using VerdictPtr = std::shared_ptr<const Record>;

}  // namespace hone::storage
