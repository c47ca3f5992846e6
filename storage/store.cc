#include "storage/store.h"

#include <algorithm>
#include <ranges>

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

}  // namespace

StatusOr<std::unique_ptr<Store>> Store::Open(StoreOptions options) {
  HONE_ASSIGN_OR_RETURN(StoreFile file, OpenStoreFile(options));
  return std::make_unique<Store>(std::move(options), std::move(file));
}

Store::Store(StoreOptions options, StoreFile file)
    : options_(std::move(options)), file_(std::move(file)), recipes_(std::move(file_.recipes)) {
  verdicts_.reserve(file_.verdicts.size());
  for (const VerdictPtr& verdict : std::exchange(file_.verdicts, {}))
    verdicts_[verdict->id()].verdict = verdict;
  Database& stored = file_.read_only ? *file_.read_only : file_.database;
  Report(file_.damages, stored);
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
  const std::lock_guard lock(mutex_);
  const auto found = verdicts_.find(key);
  return found == verdicts_.end() ? std::nullopt : std::optional(found->second);
}

VerdictPtr Store::Latest(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = verdicts_.find(key);
  return found == verdicts_.end() ? nullptr : found->second.verdict;
}

std::vector<StoredVerdict> Store::Verdicts() const {
  const std::lock_guard lock(mutex_);
  const auto all = std::views::values(verdicts_);
  return {all.begin(), all.end()};
}

int64_t Store::VerdictCount() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(verdicts_);
}

Store::Subscription Store::Listen(Listener listener) {
  const std::lock_guard lock(mutex_);
  for (const StoredVerdict& stored : std::views::values(verdicts_))
    listener(nullptr, stored.verdict);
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
  const std::lock_guard lock(mutex_);
  const auto found = verdicts_.find(change.key);
  if ((found == verdicts_.end() ? nullptr : found->second.verdict) != expected) return false;
  if (expected) verdicts_.erase(found);
  if (expected && !change.verdict) forgotten_.Put(change.key, expected->revision());
  if (change.verdict) verdicts_[change.verdict->id()] = {change.verdict, "it is being written"};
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
    Report(damages, *database);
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
    Report(damages, *database);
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
    Report(damages, *database);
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

void Store::Report(const Damages& damages, const Database& source) {
  const bool movable = &source == &file_.database;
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
    changed_.wait_for(lock, stop, kRetryEvery, [&] { return attempted_ < requests_; });
    lock.unlock();
    WriteQueued();
    if (UnixMilliseconds() > uses_saved_at_ + kSaveUsesEveryMs) SaveUses();
    KeepWithinCap().IgnoreError();  // What hinders it also hinders writing, which is reported.
  }
}

// The file may hold verdicts that could not be read before. Those were called saved, so they
// prevail over what has been measured for their keys meanwhile.
Status Store::Reopen() {
  HONE_RETURN_IF_ERROR(ReopenStoreFile(options_, file_));
  Report(file_.damages, file_.database);
  const std::lock_guard lock(mutex_);
  recipes_.merge(file_.recipes);
  for (const VerdictPtr& saved : std::exchange(file_.verdicts, {})) {
    const auto found = verdicts_.find(saved->id());
    const VerdictPtr held = found == verdicts_.end() ? nullptr : found->second.verdict;
    const auto is_its = [&](const Change& change) { return change.key == saved->id(); };
    if (const auto first = std::ranges::find_if(queued_.changes, is_its);
        first != queued_.changes.end()
            ? !first->verdict || first->verdict->revision() > saved->revision()
            : held && held->revision() == saved->revision())
      continue;
    std::erase_if(queued_.changes, is_its);
    if (held) verdicts_.erase(found);
    verdicts_[saved->id()].verdict = saved;
    for (const Listener& listener : listeners_) listener(held, saved);
  }
  return OkStatus();
}

void Store::WriteQueued() {
  const std::lock_guard file_lock(file_mutex_);
  const Status opened = file_.awaited ? Reopen() : OkStatus();
  std::unique_lock lock(mutex_);
  const int64_t request = requests_;
  const Batch batch = queued_;
  lock.unlock();
  const Status status = opened.ok() ? batch.WriteTo(file_.database) : opened;
  if (batch.size() > 0 && !file_.read_only) bytes_ = BytesUsed(file_.database).value_or(0);
  lock.lock();

  const std::string problem = status.ok() ? ""
                                          : fmt::format("cannot write the store {}: {}",
                                                        path().string(), MessageOf(status));
  if (!problem.empty() && problem != write_problem_)
    options_.warn(problem + "; results are kept until it can be written");
  write_problem_ = problem;
  for (const Change& change : batch.changes) {
    const auto latest = verdicts_.find(change.key);
    if (latest != verdicts_.end() && latest->second.verdict == change.verdict)
      latest->second.unsaved_reason = status.ok() ? file_.problem : problem;
  }
  if (status.ok()) queued_.RemoveFirst(batch);
  attempted_ = request;
  changed_.notify_all();
}

// Only the order of eviction depends on them, so a failure is let pass.
void Store::SaveUses() {
  const int64_t since = std::exchange(uses_saved_at_, UnixMilliseconds());
  std::vector<StoredVerdict> used = Verdicts();
  std::erase_if(used, [&](const StoredVerdict& stored) { return stored.verdict->used() < since; });
  if (used.empty()) return;
  const std::lock_guard file_lock(file_mutex_);
  std::ignore = file_.database.Transaction([&] {
    for (const StoredVerdict& stored : used)
      HONE_RETURN_IF_ERROR(WriteUse(file_.database, *stored.verdict));
    return OkStatus();
  });
}

// Each round takes a tenth, so it ends with room to spare. The verdict that was used last stays.
Status Store::KeepWithinCap() {
  while (bytes_ > options_.max_bytes && bytes_ != irreducible_bytes_ && Problem().empty()) {
    const int64_t before = bytes_;
    std::vector<std::pair<int64_t, VerdictPtr>> by_use;
    for (const StoredVerdict& stored : Verdicts()) {
      if (!stored.verdict->pinned()) by_use.emplace_back(stored.verdict->used(), stored.verdict);
    }
    std::ranges::sort(by_use);
    by_use.resize((by_use.size() + 8) / 10);
    for (const VerdictPtr& verdict : std::views::values(by_use))
      evicted_ += Forget(verdict->id(), verdict) ? 1 : 0;
    WriteQueued();

    const std::lock_guard file_lock(file_mutex_);
    HONE_ASSIGN_OR_RETURN(const auto recipes, DropOldestRemakeable(file_.database));
    HONE_RETURN_IF_ERROR(Shrink(file_.database));
    HONE_ASSIGN_OR_RETURN(bytes_, BytesUsed(file_.database));
    if (by_use.empty() && bytes_ >= before) irreducible_bytes_ = bytes_;
    const std::lock_guard lock(mutex_);
    for (const std::string& recipe : recipes) recipes_.erase(recipe);
  }
  return OkStatus();
}

std::vector<Database*> Store::Databases() {
  if (file_.read_only) return {&*file_.read_only, &file_.database};
  return {&file_.database};
}

Status Store::Batch::WriteTo(Database& database) const {
  if (database.moved())
    return absl::FailedPreconditionError("it was removed or replaced, so stop the daemon");
  if (size() == 0) return OkStatus();
  return database.Transaction([&] {
    for (const Damage& damage : damages) HONE_RETURN_IF_ERROR(SetAside(database, damage));
    for (const auto& [recipe, image] : modules)
      HONE_RETURN_IF_ERROR(WriteModule(database, recipe, image));
    for (const auto& [key, trial] : trials) HONE_RETURN_IF_ERROR(WriteTrial(database, key, trial));
    for (const auto& [key, verdict, finished] : changes) {
      HONE_RETURN_IF_ERROR(verdict ? WriteVerdict(database, verdict->Whole(), verdict->used())
                                   : DeleteKey(database, key));
      if (finished) HONE_RETURN_IF_ERROR(WritePlans(database, key, *finished));
    }
    return OkStatus();
  });
}

void Store::Batch::RemoveFirst(const Batch& written) {
  const auto remove = [](auto& ours, const auto& theirs) {
    ours.erase(ours.begin(), ours.begin() + std::ssize(theirs));
  };
  remove(damages, written.damages);
  remove(modules, written.modules);
  remove(trials, written.trials);
  remove(changes, written.changes);
}

}  // namespace hone::storage
