#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "base/lru_cache.h"
#include "storage/batch.h"
#include "storage/store_file.h"
#include "tuning/verdict/bundle.h"

namespace hone::storage {

// A Store keeps verdicts, trials and compiled modules in one SQLite file. It holds the file's lock
// while it lives, so a file has one Store among all processes.
//
// Recipes, pins and recent verdicts are in memory. Reading another verdict waits for the disk, but
// never for a write. A verdict is immutable and shared: one that a caller holds stays valid after
// it is replaced or evicted.
//
// A change is visible at once, and the store's own thread writes it later. So no change returns an
// error. What cannot be written stays queued, is served meanwhile, and is tried again. Call Flush
// to wait for the write, and Problem to learn why writes fail.
//
// Beyond its size cap, it evicts the oldest modules and the verdicts that were used longest ago. It
// never evicts a pin.
//
// Thread-safe.
class Store {
 public:
  // Hears of each change to a key's latest verdict, in order. Either may be null. It must not call
  // the store.
  using Listener = std::function<void(const VerdictPtr& before, const VerdictPtr& after)>;

  // Fails only if another daemon owns the file. OpenStoreFile says what happens to a damaged one.
  static StatusOr<std::unique_ptr<Store>> Open(StoreOptions options);
  Store(StoreOptions options, StoreFile file);
  ~Store();  // Makes a last attempt to write what is queued.

  // Each key's latest verdict. Latest gives null if there is none.
  std::optional<StoredVerdict> FindVerdict(const std::string& key) const;
  VerdictPtr Latest(const std::string& key) const { return verdicts_.Find(key).verdict; }
  std::vector<VerdictPtr> Pins() const { return verdicts_.Held(&Record::pinned); }
  int64_t VerdictCount() const { return verdicts_.count(); }

  // As in VerdictCache. They are for going through many, and displace no recent verdict.
  StoredVerdict Peek(const std::string& key) const { return verdicts_.Peek(key); }
  void ForEachHead(const std::function<void(const v1::Verdict& head)>& visit) const {
    verdicts_.ForEachHead(visit);
  }
  void ForEachMember(const Region& region, const std::function<void(const Member&)>& visit) const {
    verdicts_.ForEachMember(region, visit);
  }

  // The listener first hears of each verdict in memory, and then of changes while the result lives.
  using Subscription = std::shared_ptr<void>;
  Subscription Listen(Listener listener);

  // If the key's latest verdict is still `expected`, the verdict becomes its next revision, which
  // is returned. Otherwise this returns null. Without `finished`, the key keeps its plans.
  VerdictPtr Replace(const VerdictPtr& expected, v1::Verdict verdict,
                     std::optional<v1::Finished> finished = {});

  // If the key's latest verdict is still `expected`, this removes all of the key's revisions,
  // trials and plans, and returns true.
  bool Forget(const std::string& key, const VerdictPtr& expected);

  // Waits for one attempt to save all changes so far, and returns what Problem would.
  std::string Flush();

  // A verdict with its trials, plans and modules. May read the disk.
  Parcel ParcelOf(const Record& verdict);

  v1::Finished PlansOf(const std::string& key);  // May read the disk.

  // Each strategy's latest trial. May read the disk.
  std::vector<v1::Trial> Trials(const std::string& key);
  void AddTrials(const std::string& key, std::span<const v1::Trial> trials);

  std::optional<std::string> ModuleHash(const std::string& recipe) const;
  void AddModule(const std::string& recipe, const std::string& image);

  // May read the disk. After kNotFound, no recipe names the hash any more.
  StatusOr<std::string> ModuleImage(const std::string& hash);

  // Why nothing is being saved; empty if all is well.
  std::string Problem() const;

  // Gives the sink a copy of the file, with all that was saved before the call.
  Status Backup(const Sink& sink);

  int64_t bytes() const { return bytes_; }
  int64_t evicted() const { return evicted_; }
  const std::filesystem::path& path() const { return options_.path; }

 private:
  using Change = Batch::Change;

  int64_t ForgottenRevision(const std::string& key);
  bool Apply(const VerdictPtr& expected, Change change);
  void Report(const Damages& damages, bool movable);
  void NoteRead(const Status& status, const Damages& damages);
  void WriteLoop(const std::stop_token& stop);
  Status Reopen();
  Status StartOverIfDamaged();
  void WriteQueued();
  void Preload();
  void SaveUses(std::vector<VerdictPtr> verdicts, int64_t since);
  void SaveUses();
  Status KeepWithinCap();
  std::vector<Database*> Databases();  // The one that is written comes last.

  const StoreOptions options_;
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> evicted_ = 0;
  int64_t uses_saved_at_ = UnixMilliseconds();  // These three are the writer's own.
  int64_t irreducible_bytes_ = 0;  // The size at which eviction last found nothing to take.
  std::optional<std::vector<std::string>> to_preload_;

  // Taken before mutex_, and held while queued things move into the database.
  std::mutex file_mutex_;
  StoreFile file_;  // Its databases are guarded by file_mutex_.

  // It changes under mutex_, and reads without. Its readers close first, so that the writer's
  // closing empties the log.
  mutable VerdictCache verdicts_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable_any changed_;
  std::map<std::string, std::string> recipes_;
  // Their revisions go on, or a client that holds the old verdict would take the new one for it.
  LruCache<int64_t> forgotten_{16384};
  std::list<Listener> listeners_;
  Batch queued_;
  int64_t requests_ = 0;   // Rises with each thing that is queued.
  int64_t attempted_ = 0;  // The last request that a finished attempt has covered.
  std::string write_problem_;
  Status unreadable_;  // The last failure to read a verdict, or to write a damaged file.

  std::jthread writer_;
};

}  // namespace hone::storage
