#include "storage/store.h"

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "tuning/text.h"

namespace hone {
namespace {

// Beyond this, trials and modules are dropped: they can be made again. Verdicts always queue,
// since they are held in memory anyway.
constexpr size_t kMaxQueued = 4096;

constexpr std::chrono::milliseconds kRetryEvery(500);

}  // namespace

StatusOr<std::unique_ptr<Store>> Store::Open(StoreOptions options) {
  HONE_ASSIGN_OR_RETURN(StoreFile file, OpenStoreFile(options));
  return std::make_unique<Store>(std::move(options), std::move(file));
}

Store::Store(StoreOptions options, StoreFile file)
    : options_(std::move(options)), file_(std::move(file)), recipes_(std::move(file_.recipes)) {
  for (v1::Verdict& verdict : std::exchange(file_.verdicts, {})) {
    StoredVerdict& latest = verdicts_[verdict.key().id()];
    if (!latest.verdict || latest.verdict->revision() < verdict.revision()) {
      latest.verdict = std::make_shared<v1::Verdict>(std::move(verdict));
    }
  }
  Report(file_.damages, file_.read_only ? *file_.read_only : file_.database);
  writer_ = std::jthread([this](const std::stop_token& stop) { WriteLoop(stop); });
}

Store::~Store() {
  writer_ = {};
  WriteQueued();
}

std::optional<StoredVerdict> Store::FindVerdict(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = verdicts_.find(key);
  return found == verdicts_.end() ? std::nullopt : std::optional(found->second);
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

StoredVerdict Store::AddVerdict(v1::Verdict verdict) {
  std::unique_lock lock(mutex_);
  StoredVerdict& latest = verdicts_[verdict.key().id()];
  verdict.set_revision(latest.verdict ? latest.verdict->revision() + 1 : 1);
  latest = {std::make_shared<v1::Verdict>(std::move(verdict)), "it is being written"};
  queued_.verdicts.push_back(latest.verdict);
  const int64_t request = ++requests_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return attempted_ >= request; });
  return latest;
}

std::vector<v1::Trial> Store::Trials(const std::string& key) {
  const std::lock_guard file_lock(file_mutex_);
  std::map<std::string, v1::Trial> latest;
  for (Database* database : {file_.read_only ? &*file_.read_only : nullptr, &file_.database}) {
    if (database == nullptr) continue;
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
  for (Database* database : {&file_.database, file_.read_only ? &*file_.read_only : nullptr}) {
    if (database == nullptr) continue;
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
  }
}

void Store::WriteQueued() {
  const std::lock_guard file_lock(file_mutex_);
  std::unique_lock lock(mutex_);
  const int64_t request = requests_;
  const Batch batch = queued_;
  lock.unlock();
  const Status status = batch.size() == 0 ? OkStatus() : batch.WriteTo(file_.database);
  lock.lock();

  const std::string problem = status.ok() ? ""
                                          : fmt::format("cannot write the store {}: {}",
                                                        path().string(), MessageOf(status));
  if (!problem.empty() && problem != write_problem_)
    options_.warn(problem + "; results are kept until it can be written");
  write_problem_ = problem;
  for (const auto& verdict : batch.verdicts) {
    StoredVerdict& latest = verdicts_[verdict->key().id()];
    if (latest.verdict == verdict) latest.unsaved_reason = status.ok() ? file_.problem : problem;
  }
  if (status.ok()) queued_.RemoveFirst(batch);
  attempted_ = request;
  changed_.notify_all();
}

Status Store::Batch::WriteTo(Database& database) const {
  return database.Transaction([&] {
    for (const Damage& damage : damages) HONE_RETURN_IF_ERROR(SetAside(database, damage));
    for (const auto& [recipe, image] : modules)
      HONE_RETURN_IF_ERROR(WriteModule(database, recipe, image));
    for (const auto& [key, trial] : trials) HONE_RETURN_IF_ERROR(WriteTrial(database, key, trial));
    for (const auto& verdict : verdicts) HONE_RETURN_IF_ERROR(WriteVerdict(database, *verdict));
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
  remove(verdicts, written.verdicts);
}

}  // namespace hone
