// The folder holds a bundle KEY.DEVICE.PRECEDENCE.hone for each measurement, leases/KEY for
// each key that a node is tuning, and jobs/. It needs only that renaming and exclusive creation be
// atomic.
#include <absl/strings/str_split.h>
#include <fcntl.h>

#include <set>

#include "base/machine.h"
#include "base/numbers.h"
#include "base/private_files.h"
#include "base/unique_fd.h"
#include "storage/shared/file_times.h"
#include "storage/shared/job_folders.h"
#include "storage/shared/tier.h"

namespace hone::storage {
namespace {

namespace fs = std::filesystem;

// A folder's time has a coarse grain, and NFS caches it. So a listing is trusted only once the time
// has been seen to stand still, and never for long.
constexpr Seconds kSettling{3};
constexpr Seconds kListingLasts{120};

// When a path's time was first seen to be what it is.
class Stillness {
 public:
  Seconds Of(const fs::path& path) {
    const auto stamp = TimeOf(path);
    if (std::exchange(stamp_, stamp) != stamp) since_ = Clock::now();
    return Clock::now() - since_;
  }

 private:
  std::optional<std::chrono::nanoseconds> stamp_;
  Clock::time_point since_;
};

class FolderTier final : public Tier {
 public:
  explicit FolderTier(fs::path folder) : folder_(std::move(folder)), jobs_(folder_ / "jobs") {}
  ~FolderTier() override {
    for (const std::string& key : held_) unlink(LeaseOf(key).c_str());
  }

  StatusOr<std::vector<VerdictRef>> Changes() override {
    for (const std::string& key : held_) Touch(LeaseOf(key));
    HONE_RETURN_IF_ERROR(List());
    return std::exchange(news_, {});
  }

  StatusOr<std::optional<Parcel>> Fetch(const std::string& key) override {
    if (held_.contains(key)) listed_ = {};  // Its lease's last holder may just have published.
    HONE_RETURN_IF_ERROR(List());
    const auto best = best_.find(key);
    if (best == best_.end()) return std::nullopt;
    const fs::path path = PathOf(best->second);
    HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
    std::optional<Parcel> found;
    const Status status = ReadBundle(bytes, [&](Parcel parcel) {
      if (PathOf(RefOf(parcel.entry.verdict())) == path) found = std::move(parcel);
      return OkStatus();
    });
    if (found) return found;
    // Under another name, it no longer hides the next best, or a sound copy.
    std::rename(path.c_str(), (path.string() + ".damaged").c_str());
    best_.erase(best);
    listed_ = {};
    return Error(Code::kDataLoss, "{} is set aside: {}", path.string(),
                 status.ok() ? "it is not what its name says" : MessageOf(status));
  }

  Status Publish(const Parcel& parcel) override {
    const fs::path path = PathOf(RefOf(parcel.entry.verdict()));
    if (access(path.c_str(), F_OK) == 0) return OkStatus();
    return WriteFile(path, [&](const Sink& sink) {
      BundleWriter writer(sink);
      HONE_RETURN_IF_ERROR(writer.Add(parcel));
      return writer.Finish();
    });
  }

  StatusOr<bool> Lease(const std::string& key) override {
    const fs::path path = LeaseOf(key);
    if (const UniqueFd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)); fd) {
      dprintf(fd.get(), "%s, process %d\n", HostName().c_str(), getpid());
      held_.insert(key);
      return true;
    }
    if (errno != EEXIST) return SystemError("cannot create {}", path.string());
    // Two nodes may both take a dead one's place. That costs a tune, and they still converge.
    if (AgeOf(path, path.parent_path()) > kLeaseSilence) unlink(path.c_str());
    return false;
  }

  Status Release(const std::string& key) override {
    if (held_.erase(key) > 0) unlink(LeaseOf(key).c_str());
    return OkStatus();
  }

  StatusOr<std::string> Agree(const std::string& job, const std::string& name,
                              const std::string& proposal) override {
    return jobs_.Agree(job, name, proposal);
  }

  Status KeepJob(const std::string& job) override { return jobs_.Keep(job); }

 private:
  fs::path LeaseOf(const std::string& key) const { return folder_ / "leases" / key; }
  fs::path PathOf(const VerdictRef& ref) const {
    return folder_ / fmt::format("{}.{}.{}.hone", ref.key, ref.device, ref.precedence);
  }

  Status List() {
    const Clock::time_point now = Clock::now();
    const Seconds age = now - listed_;
    if (listed_ != Clock::time_point() && age < kListingLasts &&
        still_.Of(folder_) > age + kSettling)
      return OkStatus();
    std::error_code error;
    for (fs::directory_iterator file(folder_, error), end; !error && file != end;
         file.increment(error)) {
      const std::vector<std::string> parts = absl::StrSplit(file->path().filename().native(), '.');
      if (parts.size() != 4 || parts[3] != "hone") continue;
      VerdictRef& best = best_[parts[0]];
      if (parts[2] > best.precedence) news_.push_back(best = {parts[0], parts[1], parts[2]});
    }
    if (error)
      return Error(Code::kUnavailable, "cannot read {}: {}", folder_.string(), error.message());
    listed_ = now;
    return OkStatus();
  }

  const fs::path folder_;
  JobFolders jobs_;
  Stillness still_;
  Clock::time_point listed_;
  std::map<std::string, VerdictRef> best_;  // By key.
  std::vector<VerdictRef> news_;
  std::set<std::string> held_;
};

}  // namespace

StatusOr<std::unique_ptr<Tier>> OpenFolderTier(const fs::path& folder) {
  if (const Status made = CreatePrivateFolder(folder); !made.ok())
    return absl::UnavailableError(made.message());
  std::error_code error;
  fs::create_directory(folder / "leases", error);  // Whoever shares the folder needs this too.
  if (error)
    return Error(Code::kUnavailable, "cannot create {}: {}", folder.string(), error.message());
  return std::make_unique<FolderTier>(folder);
}

}  // namespace hone::storage
