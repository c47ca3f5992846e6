#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <unordered_map>

#include "storage/store_file.h"

namespace hone {

struct StoredVerdict {
  std::shared_ptr<const v1::Verdict> verdict;
  std::string unsaved_reason;  // Empty once it is on disk.
};

// Verdicts, trials and compiled modules. Thread-safe.
//
// Verdicts and recipes are all in memory, so a look-up never waits for the disk. One thread does
// the writing. What it cannot write stays queued, is served meanwhile, and is tried again.
class Store {
 public:
  static StatusOr<std::unique_ptr<Store>> Open(StoreOptions options);
  Store(StoreOptions options, StoreFile file);
  ~Store();  // Makes a last attempt to write what is queued.

  // Each key's latest verdict.
  std::optional<StoredVerdict> FindVerdict(const std::string& key) const;
  std::vector<StoredVerdict> Verdicts() const;
  int64_t VerdictCount() const;

  // Gives the verdict its key's next revision, and waits for one attempt to save it.
  StoredVerdict AddVerdict(v1::Verdict verdict);

  // Each strategy's latest trial. May read the disk.
  std::vector<v1::Trial> Trials(const std::string& key);
  void AddTrials(const std::string& key, std::span<const v1::Trial> trials);

  std::optional<std::string> ModuleHash(const std::string& recipe) const;
  void AddModule(const std::string& recipe, const std::string& image);

  // May read the disk. After kNotFound, no recipe names the hash any more.
  StatusOr<std::string> ModuleImage(const std::string& hash);

  // Why nothing is being saved; empty if all is well.
  std::string Problem() const;

  const std::filesystem::path& path() const { return options_.path; }

 private:
  struct Batch {
    Damages damages;
    std::vector<std::pair<std::string, std::string>> modules;  // Recipe and image.
    std::vector<std::pair<std::string, v1::Trial>> trials;     // By key.
    std::vector<std::shared_ptr<const v1::Verdict>> verdicts;

    size_t size() const {
      return damages.size() + modules.size() + trials.size() + verdicts.size();
    }
    Status WriteTo(Database& database) const;
    void RemoveFirst(const Batch& written);
  };

  void Report(const Damages& damages, const Database& source);
  void WriteLoop(const std::stop_token& stop);
  void WriteQueued();

  const StoreOptions options_;

  // Taken before mutex_, and held while queued things move into the database.
  std::mutex file_mutex_;
  StoreFile file_;  // Its databases are guarded by file_mutex_.

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable_any changed_;
  std::unordered_map<std::string, StoredVerdict> verdicts_;
  std::map<std::string, std::string> recipes_;
  Batch queued_;
  int64_t requests_ = 0;   // Rises with each thing that is queued.
  int64_t attempted_ = 0;  // The last request that a finished attempt has covered.
  std::string write_problem_;

  std::jthread writer_;
};

}  // namespace hone
