#include "storage/store.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/hash.h"
#include "storage/upkeep.h"
#include "tuning/problem/text.h"

namespace hone::storage {
namespace {

// Beyond this, trials and modules are dropped: they can be made again. Verdicts always queue,
// since they are held in memory anyway.
constexpr size_t kMaxQueued = 4096;

constexpr std::chrono::milliseconds kRetryEvery(500);
constexpr int64_t kSaveUsesEveryMs = 600'000;
constexpr int kPreloadedAtOnce = 1024;  // They take some 50 ms, for which a write may wait.

}  // namespace

StatusOr<std::unique_ptr<Store>> Store::Open(StoreOptions options) {
  HONE_ASSIGN_OR_RETURN(StoreFile file, OpenStoreFile(options));
  return std::make_unique<Store>(std::move(options), std::move(file));
}

Store::Store(StoreOptions options, StoreFile file)
    : options_(std::move(options)),
      file_(std::move(file)),
      verdicts_(std::exchange(file_.readers, {}), std::exchange(file_.verdicts, {}), file_.count,
                std::bind_front(&Store::NoteRead, this)),
      recipes_(std::move(file_.recipes)) {
  Database& stored = file_.read_only ? *file_.read_only : file_.database;
  Report(file_.damages, !file_.read_only);
  bytes_ = BytesUsed(stored).value_or(0);
  if (file_.awaited) WriteQueued();  // It notes the problem.
  writer_ = std::jthread([this](const std::stop_token& stop) { WriteLoop(stop); });
}

Store::~Store() {
  writer_ = {};
  WriteQueued();
  SaveUses();
}

std::optional<StoredVerdict> Store::FindVerdict(const std::string& key) const {
  StoredVerdict stored = verdicts_.Find(key);
  return stored.verdict ? std::optional(std::move(stored)) : std::nullopt;
}

Store::Subscription Store::Listen(Listener listener) {
  const std::lock_guard lock(mutex_);
  for (const VerdictPtr& verdict : verdicts_.Held([](const Record&) { return true; }))
    listener(nullptr, verdict);
  const auto place = listeners_.insert(listeners_.end(), std::move(listener));
  return {this, [this, place](void*) {
            const std::lock_guard leaving(mutex_);
            listeners_.erase(place);
          }};
}

VerdictPtr Store::Replace(const VerdictPtr& expected, v1::Verdict verdict,
                          std::optional<v1::Finished> finished) {
  verdict.set_revision(1 +
                       (expected ? expected->revision() : ForgottenRevision(verdict.key().id())));
  const VerdictPtr record =
      std::make_shared<Record>(verdict, Serialised(verdict), UnixMilliseconds());
  const bool applied =
      Apply(expected, {record->id(), record,
                       finished ? std::make_shared<v1::Finished>(*std::move(finished)) : nullptr});
  return applied ? record : nullptr;
}

bool Store::Forget(const std::string& key, const VerdictPtr& expected) {
  return Apply(expected, {key, nullptr});
}

int64_t Store::ForgottenRevision(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const int64_t* const revision = forgotten_.Find(key);
  return revision != nullptr ? *revision : 0;
}

bool Store::Apply(const VerdictPtr& expected, Change change) {
  if (Latest(change.key) != expected) return false;
  const std::lock_guard lock(mutex_);
  if (!verdicts_.Swap(change.key, expected, change.verdict)) return false;
  if (expected && !change.verdict) forgotten_.Put(change.key, expected->revision());
  for (const Listener& listener : listeners_) listener(expected, change.verdict);
  queued_.changes.push_back(std::move(change));
  ++requests_;
  changed_.notify_all();
  return true;
}

std::string Store::Flush() {
  std::unique_lock lock(mutex_);
  const int64_t request = ++requests_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return attempted_ >= request; });
  lock.unlock();
  return Problem();
}

Parcel Store::ParcelOf(const Record& verdict) {
  Parcel parcel;
  *parcel.entry.mutable_verdict() = verdict.Whole();
  for (v1::Trial& trial : Trials(verdict.id())) *parcel.entry.add_trials() = std::move(trial);
  *parcel.entry.mutable_finished() = PlansOf(verdict.id());
  for (const auto& [recipe, hash] : parcel.entry.finished().recipes()) {
    if (StatusOr<std::string> image = ModuleImage(hash); image.ok())
      parcel.images[hash] = *std::move(image);
  }
  return parcel;
}

v1::Finished Store::PlansOf(const std::string& key) {
  const std::lock_guard file_lock(file_mutex_);
  v1::Finished finished;
  for (Database* database : Databases()) {
    Damages damages;
    finished = ReadPlans(*database, key, damages).value_or(finished);
    Report(damages, database == &file_.database);
  }
  const std::lock_guard lock(mutex_);
  for (const Change& change : queued_.changes) {
    if (change.key == key && change.finished) finished = *change.finished;
  }
  return finished;
}

std::vector<v1::Trial> Store::Trials(const std::string& key) {
  const std::lock_guard file_lock(file_mutex_);
  std::map<std::string, v1::Trial> latest;
  for (Database* database : Databases()) {
    Damages damages;
    const StatusOr<std::vector<v1::Trial>> trials = ReadTrials(*database, key, damages);
    Report(damages, database == &file_.database);
    if (!trials.ok()) {
      options_.warn(fmt::format("cannot read trials from {}: {}", path().string(),
                                MessageOf(trials.status())));
      continue;
    }
    for (const v1::Trial& trial : *trials) latest[StrategyText(trial.strategy())] = trial;
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [its_key, trial] : queued_.trials) {
    if (its_key == key) latest[StrategyText(trial.strategy())] = trial;
  }
  const auto all = std::views::values(latest);
  return {all.begin(), all.end()};
}

void Store::AddTrials(const std::string& key, std::span<const v1::Trial> trials) {
  const std::lock_guard lock(mutex_);
  if (queued_.size() >= kMaxQueued) return;
  for (const v1::Trial& trial : trials) queued_.trials.emplace_back(key, trial);
  ++requests_;
  changed_.notify_all();
}

std::optional<std::string> Store::ModuleHash(const std::string& recipe) const {
  const std::lock_guard lock(mutex_);
  const auto found = recipes_.find(recipe);
  return found == recipes_.end() ? std::nullopt : std::optional(found->second);
}

void Store::AddModule(const std::string& recipe, const std::string& image) {
  const std::lock_guard lock(mutex_);
  recipes_[recipe] = Hash(image);
  // A module is written with the next trials, which saves a commit for each.
  if (queued_.size() < kMaxQueued) queued_.modules.emplace_back(recipe, image);
}

StatusOr<std::string> Store::ModuleImage(const std::string& hash) {
  const std::lock_guard file_lock(file_mutex_);
  for (Database* database : Databases()) {
    Damages damages;
    StatusOr<std::string> image = ReadModule(*database, hash, damages);
    Report(damages, database == &file_.database);
    if (image.ok()) return image;
  }
  const std::lock_guard lock(mutex_);
  for (const std::string& image : std::views::values(queued_.modules)) {
    if (Hash(image) == hash) return image;
  }
  std::erase_if(recipes_, [&](const auto& recipe) { return recipe.second == hash; });
  return Error(Code::kNotFound, "the module {} is not stored; resolve the problem again", hash);
}

std::string Store::Problem() const {
  const std::lock_guard lock(mutex_);
  return file_.problem.empty() ? write_problem_ : file_.problem;
}

Status Store::Backup(const Sink& sink) {
  Flush();
  if (!file_.problem.empty())
    return Error(Code::kFailedPrecondition, "{}; export a bundle instead", file_.problem);
  return CopyDatabase(path(), sink);
}

void Store::NoteRead(const Status& status, const Damages& damages) {
  if (!damages.empty()) Report(damages, true);
  if (status.ok()) return;
  const std::lock_guard lock(mutex_);
  if (std::exchange(unreadable_, status) != status && !absl::IsDataLoss(status))
    options_.warn(fmt::format("cannot read {}: {}", path().string(), MessageOf(status)));
}

void Store::Report(const Damages& damages, bool movable) {
  const std::lock_guard lock(mutex_);
  for (const Damage& damage : damages) {
    const auto same = [&](const Damage& other) {
      return other.table == damage.table && other.rowid == damage.rowid;
    };
    if (std::ranges::any_of(queued_.damages, same)) continue;
    options_.warn(fmt::format("the row for {} in the table {} of {} is damaged, and {}",
                              damage.name, damage.table_name(), path().string(),
                              movable ? "moves to the table quarantine" : "is ignored"));
    if (!movable) continue;
    queued_.damages.push_back(damage);
    ++requests_;
    changed_.notify_all();
  }
}

void Store::WriteLoop(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const bool is_asked =
        changed_.wait_for(lock, stop, kRetryEvery, [&] { return attempted_ < requests_; });
    lock.unlock();
    WriteQueued();
    if (!is_asked && !stop.stop_requested()) Preload();
    SaveUses(verdicts_.Trim(options_.most_held), uses_saved_at_);
    if (UnixMilliseconds() > uses_saved_at_ + kSaveUsesEveryMs) SaveUses();
    KeepWithinCap().IgnoreError();  // What hinders it also hinders writing, which is reported.
  }
}

// The file may hold verdicts that could not be read before. Those were called saved, so they
// prevail over what has been measured for their keys meanwhile.
Status Store::Reopen() {
  HONE_RETURN_IF_ERROR(ReopenStoreFile(options_, file_));
  Report(file_.damages, true);
  const std::lock_guard lock(mutex_);
  recipes_.merge(file_.recipes);
  for (const VerdictPtr& saved : std::exchange(file_.verdicts, {})) {
    const VerdictPtr held = Latest(saved->id());  // An awaited file has no readers.
    const auto is_its = [&](const Change& change) { return change.key == saved->id(); };
    if (const auto first = std::ranges::find_if(queued_.changes, is_its);
        first != queued_.changes.end()
            ? !first->verdict || first->verdict->revision() > saved->revision()
            : held && held->revision() == saved->revision())
      continue;
    std::erase_if(queued_.changes, is_its);
    verdicts_.Swap(saved->id(), held, saved);
    verdicts_.NoteWrite(saved->id(), saved, "");
    for (const Listener& listener : listeners_) listener(held, saved);
  }
  return OkStatus();
}

// A new file gets the verdicts that are in memory, which are the pins and the recent ones.
Status Store::StartOverIfDamaged() {
  std::unique_lock lock(mutex_);
  if (!absl::IsDataLoss(unreadable_) || file_.database.moved()) return OkStatus();
  const Status damage = unreadable_;
  lock.unlock();
  verdicts_.CloseReaders();
  lock.lock();
  unreadable_ = OkStatus();
  queued_.damages.clear();
  recipes_.clear();
  const std::vector<VerdictPtr> held = verdicts_.Held([](const Record&) { return true; });
  for (const VerdictPtr& verdict : held) {
    verdicts_.Swap(verdict->id(), verdict, verdict);
    queued_.changes.push_back({verdict->id(), verdict});
  }
  verdicts_.set_count(std::ssize(held));
  lock.unlock();
  return GiveUpStoreFile(options_, damage, file_);
}

void Store::WriteQueued() {
  const std::lock_guard file_lock(file_mutex_);
  Status opened = StartOverIfDamaged();
  if (file_.awaited) opened.Update(Reopen());
  std::unique_lock lock(mutex_);
  const int64_t request = requests_;
  const Batch batch = queued_;
  lock.unlock();
  const Status status = opened.ok() ? batch.WriteTo(file_.database) : opened;
  if (batch.size() > 0 && !file_.read_only) bytes_ = BytesUsed(file_.database).value_or(0);
  // A key that has turned out to be damaged was counted too.
  const bool recounts = status.ok() && batch.size() > 0 && file_.problem.empty();
  const int64_t count = recounts ? CountKeys(file_.database).value_or(-1) : -1;
  lock.lock();
  if (absl::IsDataLoss(status) && opened.ok()) unreadable_ = status;

  const std::string problem = status.ok() ? ""
                                          : fmt::format("cannot write the store {}: {}",
                                                        path().string(), MessageOf(status));
  if (!problem.empty() && problem != write_problem_)
    options_.warn(problem + "; results are kept until it can be written");
  write_problem_ = problem;
  if (status.ok()) queued_.RemoveFirst(batch);
  // A key that is forgotten twice looks the same after each time.
  std::set<std::string_view> changed_again;
  for (size_t i = status.ok() ? 0 : batch.changes.size(); i < queued_.changes.size(); ++i)
    changed_again.insert(queued_.changes[i].key);
  for (const Change& change : batch.changes) {
    if (!changed_again.contains(change.key))
      verdicts_.NoteWrite(change.key, change.verdict, status.ok() ? file_.problem : problem);
  }
  if (count >= 0 && changed_again.empty()) verdicts_.set_count(count);
  attempted_ = request;
  changed_.notify_all();
}

// A little at a time, while there is nothing to write.
void Store::Preload() {
  if (!to_preload_) {
    const std::lock_guard file_lock(file_mutex_);
    to_preload_ = KeysUsedLast(file_.database, static_cast<int64_t>(options_.most_held / 4))
                      .value_or(std::vector<std::string>());
    std::ranges::reverse(*to_preload_);
  }
  for (int i = 0; i < kPreloadedAtOnce && !to_preload_->empty(); ++i, to_preload_->pop_back())
    Latest(to_preload_->back());
}

void Store::SaveUses() {
  const int64_t since = std::exchange(uses_saved_at_, UnixMilliseconds());
  SaveUses(verdicts_.Held([](const Record&) { return true; }), since);
}

// Only the order of eviction depends on them, so a failure is let pass.
void Store::SaveUses(std::vector<VerdictPtr> verdicts, int64_t since) {
  std::erase_if(verdicts, [&](const VerdictPtr& verdict) { return verdict->used() < since; });
  if (verdicts.empty()) return;
  const std::lock_guard file_lock(file_mutex_);
  std::ignore = file_.database.Transaction([&] {
    for (const VerdictPtr& verdict : verdicts)
      HONE_RETURN_IF_ERROR(WriteUse(file_.database, *verdict));
    return OkStatus();
  });
}

// Each round takes a tenth, so it ends with room to spare. The verdict that was used last stays.
Status Store::KeepWithinCap() {
  while (bytes_ > options_.max_bytes && bytes_ != irreducible_bytes_ && Problem().empty()) {
    const int64_t before = bytes_;
    SaveUses();
    std::unique_lock file_lock(file_mutex_);
    const int64_t tenth = (VerdictCount() - std::ssize(Pins()) + 8) / 10;
    HONE_ASSIGN_OR_RETURN(const std::vector<std::string> oldest,
                          KeysUsedFirst(file_.database, std::max<int64_t>(tenth, 0)));
    file_lock.unlock();
    for (const std::string& key : oldest) {
      const VerdictPtr verdict = Latest(key);
      evicted_ += !(verdict && verdict->pinned()) && Forget(key, verdict) ? 1 : 0;
    }
    WriteQueued();

    file_lock.lock();
    HONE_ASSIGN_OR_RETURN(const auto recipes, DropOldestRemakeable(file_.database));
    HONE_RETURN_IF_ERROR(Shrink(file_.database));
    HONE_ASSIGN_OR_RETURN(bytes_, BytesUsed(file_.database));
    if (oldest.empty() && bytes_ >= before) irreducible_bytes_ = bytes_;
    const std::lock_guard lock(mutex_);
    for (const std::string& recipe : recipes) recipes_.erase(recipe);
  }
  return OkStatus();
}

std::vector<Database*> Store::Databases() {
  if (file_.read_only) return {&*file_.read_only, &file_.database};
  return {&file_.database};
}

}  // namespace hone::storage
