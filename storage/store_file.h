#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "base/file_lock.h"
#include "storage/verdict_cache.h"

namespace hone::storage {

struct StoreOptions {
  std::filesystem::path path;                    // Empty for a store that lives in memory.
  std::string owner;                             // What a second daemon is told about this one.
  std::function<void(const std::string&)> warn;  // Hears of damage and of failed writes.
  int64_t max_bytes = INT64_MAX;
  std::filesystem::path original = {};  // A new store begins as a copy of this one, if it exists.
  size_t most_held = 65536;             // Verdicts in memory, of about 1 KB each.
  bool holds_all = false;               // Whatever their number. They are all read at the start.
};

// A store as it was found.
struct StoreFile {
  std::optional<FileLock> lock;       // Declared first, so that it is released last.
  Database database;                  // Up to date and writable; a stand-in in memory if need be.
  std::string problem;                // Why it is a stand-in for good; empty if it is not.
  bool awaited = false;               // It is one only until ReopenStoreFile succeeds.
  std::optional<Database> read_only;  // Beside a stand-in: the file, if it can at least be read.

  std::optional<Readers> readers;    // Unless all verdicts are to be held.
  std::vector<VerdictPtr> verdicts;  // The pins; or without readers, each key's latest.
  int64_t count = 0;                 // Of all keys.
  std::map<std::string, std::string> recipes;
  Damages damages;
};

// Fails only if another daemon owns the store. A damaged file is renamed, and a new one begun.
// One that is read-only, newer or not a store at all is left untouched.
StatusOr<StoreFile> OpenStoreFile(const StoreOptions& options);

// Tries again to open an awaited file, as on a disk that was full, and reads all that it holds.
Status ReopenStoreFile(StoreOptions options, StoreFile& file);

// Renames a file that has turned out to be damaged, and leaves a new one awaited. It must have no
// readers any more.
Status GiveUpStoreFile(const StoreOptions& options, const Status& damage, StoreFile& file);

}  // namespace hone::storage
