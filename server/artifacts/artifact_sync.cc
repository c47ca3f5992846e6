#include "server/artifacts/artifact_sync.h"

#include "base/private_files.h"

namespace hone::server {
namespace {

constexpr Seconds kFetchPatience{30};  // Few things take longer to make anew.

std::filesystem::path SharedArtifactsFolderOf(const Config& config) {
  return config.fleet_folder / "artifacts";
}

Status Copy(const std::string& id, storage::ArtifactStore& from, storage::ArtifactStore& to) {
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Artifact> artifact, from.Find(id));
  if (!artifact) return OkStatus();
  return to.Write(*artifact, std::bind_front(&storage::ArtifactStore::Read, &from, *artifact));
}

Status CopyIfAbsent(const std::string& id, storage::ArtifactStore& from,
                    storage::ArtifactStore& to) {
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Artifact> theirs, to.Find(id));
  return theirs ? OkStatus() : Copy(id, from, to);
}

}  // namespace

class ArtifactSync::Line {
 public:
  explicit Line(const ArtifactSync& sync) : config_(sync.config_), log_(sync.log_) {}

  // Returns false if the fleet is out of reach.
  bool Do(const std::function<Status(storage::ArtifactStore&)>& task) {
    if (Clock::now() - failed_ < config_.fleet_poll) return false;
    Status status = shared_ ? OkStatus() : Open();
    if (status.ok()) status = task(*shared_);
    if (!status.ok() && std::exchange(last_, status.code()) != status.code())
      log_.Warn("a compiled result is not shared with the fleet: " + MessageOf(status));
    if (status.ok() || absl::IsDataLoss(status) || absl::IsResourceExhausted(status)) return true;
    shared_.reset();
    failed_ = Clock::now();
    return false;
  }

 private:
  Status Open() {
    if (config_.postgres.empty()) {
      HONE_RETURN_IF_ERROR(CreatePrivateFolder(config_.fleet_folder));
      shared_ = std::make_unique<storage::FolderArtifactStore>(SharedArtifactsFolderOf(config_));
      return OkStatus();
    }
    HONE_ASSIGN_OR_RETURN(shared_, storage::OpenPostgresArtifactStore(config_.postgres));
    return OkStatus();
  }

  const Config& config_;
  const Log& log_;
  std::unique_ptr<storage::ArtifactStore> shared_;
  Clock::time_point failed_;
  Code last_ = Code::kOk;  // Of the last warning.
};

void ArtifactSync::Start() {
  if (!local_.has_folder()) return;
  const std::lock_guard lock(mutex_);
  fetcher_ = std::jthread(std::bind_front(&ArtifactSync::RunFetches, this));
  publisher_ = std::jthread(std::bind_front(&ArtifactSync::RunPublishing, this));
}

void ArtifactSync::Fetch(const std::string& id) {
  std::unique_lock lock(mutex_);
  if (!fetcher_.joinable() || stalled_) return;
  const std::future<void> done =
      fetches_.emplace_back(id, std::promise<void>()).second.get_future();
  queued_.notify_all();
  lock.unlock();
  done.wait_for(kFetchPatience);
  lock.lock();
  stalled_ = stalled_ || done.wait_for(Seconds()) != std::future_status::ready;
}

void ArtifactSync::FetchAll() {
  for (const v1::Artifact& artifact :
       storage::FolderArtifactStore(SharedArtifactsFolderOf(config_)).List()) {
    if (!local_.Find(IdOf(artifact)).value_or(std::nullopt)) Fetch(IdOf(artifact));
  }
}

void ArtifactSync::Publish(const std::string& id, std::shared_ptr<void> lease) {
  const std::lock_guard lock(mutex_);
  if (publisher_.joinable()) fresh_.emplace_back(id, std::move(lease));
  queued_.notify_all();
}

void ArtifactSync::RunFetches(const std::stop_token& stop) {
  Line line(*this);
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !fetches_.empty(); })) {
    auto fetch = std::move(fetches_.front());
    fetches_.pop_front();
    lock.unlock();
    line.Do([&](storage::ArtifactStore& fleets) { return Copy(fetch.first, fleets, local_); });
    lock.lock();
    fetch.second.set_value();
    stalled_ = false;
  }
}

// What is fresh comes first. The backlog is every local artifact, at the start and after any
// failure.
void ArtifactSync::RunPublishing(const std::stop_token& stop) {
  Line line(*this);
  std::vector<v1::Artifact> backlog = local_.List();
  for (bool missed = false;;) {
    std::unique_lock lock(mutex_);
    queued_.wait_for(lock, stop, config_.fleet_poll,
                     [&] { return !fresh_.empty() || !backlog.empty(); });
    if (!fresh_.empty()) {
      const auto fresh = std::move(fresh_.front());
      fresh_.pop_front();
      lock.unlock();
      missed |= !line.Do(
          [&](storage::ArtifactStore& fleets) { return Copy(fresh.first, local_, fleets); });
      continue;
    }
    lock.unlock();
    if (stop.stop_requested()) return;

    if (backlog.empty()) {
      if (std::exchange(missed, false)) backlog = local_.List();
    } else if (line.Do([&](storage::ArtifactStore& fleets) {
                 return CopyIfAbsent(IdOf(backlog.back()), local_, fleets);
               })) {
      backlog.pop_back();
    } else {
      backlog.clear();
      missed = true;
    }
  }
}

}  // namespace hone::server
