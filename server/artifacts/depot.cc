#include "server/artifacts/depot.h"

#include "base/private_files.h"

namespace hone {
namespace {

constexpr Seconds kFetchPatience{30};  // Few things take longer to make anew.

std::filesystem::path ShelfFolderOf(const Config& config) {
  return config.fleet_folder / "artifacts";
}

Status Copy(const std::string& id, Shelf& from, Shelf& to) {
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Artifact> artifact, from.Find(id));
  if (!artifact) return OkStatus();
  return to.Write(*artifact, std::bind_front(&Shelf::Read, &from, *artifact));
}

Status CopyIfAbsent(const std::string& id, Shelf& from, Shelf& to) {
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Artifact> theirs, to.Find(id));
  return theirs ? OkStatus() : Copy(id, from, to);
}

}  // namespace

class Depot::Line {
 public:
  explicit Line(const Depot& depot) : config_(depot.config_), log_(depot.log_) {}

  // Returns false if the fleet is out of reach.
  bool Do(const std::function<Status(Shelf&)>& errand) {
    if (Clock::now() - failed_ < config_.fleet_poll) return false;
    Status status = shelf_ ? OkStatus() : Open();
    if (status.ok()) status = errand(*shelf_);
    if (!status.ok() && std::exchange(last_, status.code()) != status.code())
      log_.Warn("a compiled result is not shared with the fleet: " + MessageOf(status));
    if (status.ok() || absl::IsDataLoss(status) || absl::IsResourceExhausted(status)) return true;
    shelf_.reset();
    failed_ = Clock::now();
    return false;
  }

 private:
  Status Open() {
    if (config_.postgres.empty()) {
      HONE_RETURN_IF_ERROR(CreatePrivateFolder(config_.fleet_folder));
      shelf_ = std::make_unique<FolderShelf>(ShelfFolderOf(config_));
      return OkStatus();
    }
    HONE_ASSIGN_OR_RETURN(shelf_, OpenPostgresShelf(config_.postgres));
    return OkStatus();
  }

  const Config& config_;
  const Log& log_;
  std::unique_ptr<Shelf> shelf_;
  Clock::time_point failed_;
  Code last_ = Code::kOk;  // Of the last warning.
};

void Depot::Start() {
  if (!stock_.has_folder()) return;
  const std::lock_guard lock(mutex_);
  fetcher_ = std::jthread(std::bind_front(&Depot::RunFetches, this));
  publisher_ = std::jthread(std::bind_front(&Depot::RunPublishing, this));
}

void Depot::Fetch(const std::string& id) {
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

void Depot::FetchAll() {
  for (const v1::Artifact& artifact : FolderShelf(ShelfFolderOf(config_)).List()) {
    if (!stock_.Find(IdOf(artifact)).value_or(std::nullopt)) Fetch(IdOf(artifact));
  }
}

void Depot::Publish(const std::string& id, std::shared_ptr<void> lease) {
  const std::lock_guard lock(mutex_);
  if (publisher_.joinable()) fresh_.emplace_back(id, std::move(lease));
  queued_.notify_all();
}

void Depot::RunFetches(const std::stop_token& stop) {
  Line line(*this);
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !fetches_.empty(); })) {
    auto fetch = std::move(fetches_.front());
    fetches_.pop_front();
    lock.unlock();
    line.Do([&](Shelf& fleets) { return Copy(fetch.first, fleets, stock_); });
    lock.lock();
    fetch.second.set_value();
    stalled_ = false;
  }
}

// What is fresh comes first. The backlog is the whole stock, at the start and after any failure.
void Depot::RunPublishing(const std::stop_token& stop) {
  Line line(*this);
  std::vector<v1::Artifact> backlog = stock_.List();
  for (bool missed = false;;) {
    std::unique_lock lock(mutex_);
    queued_.wait_for(lock, stop, config_.fleet_poll,
                     [&] { return !fresh_.empty() || !backlog.empty(); });
    if (!fresh_.empty()) {
      const auto fresh = std::move(fresh_.front());
      fresh_.pop_front();
      lock.unlock();
      missed |= !line.Do([&](Shelf& fleets) { return Copy(fresh.first, stock_, fleets); });
      continue;
    }
    lock.unlock();
    if (stop.stop_requested()) return;

    if (backlog.empty()) {
      if (std::exchange(missed, false)) backlog = stock_.List();
    } else if (line.Do([&](Shelf& fleets) {
                 return CopyIfAbsent(IdOf(backlog.back()), stock_, fleets);
               })) {
      backlog.pop_back();
    } else {
      backlog.clear();
      missed = true;
    }
  }
}

}  // namespace hone
