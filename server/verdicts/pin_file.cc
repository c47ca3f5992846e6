#include "server/verdicts/pin_file.h"

#include <thread>

#include "base/private_files.h"
#include "server/siblings.h"
#include "storage/shared/file_times.h"
#include "tuning/verdict/verdict.h"

namespace hone::server {
namespace {

constexpr Seconds kPinsLockPatience{10};

}  // namespace

bool HaveSamePin(const v1::Verdict& one, const v1::Verdict& other) {
  return Precedence(one) == Precedence(other) && one.has_pin() == other.has_pin() &&
         one.pin().place() == other.pin().place();
}

Status PinFile::Follow() {
  if (!HasStandIns(config_)) return OkStatus();
  {
    const std::lock_guard lock(mutex_);
    const Time time = storage::TimeOf(PinsFileOf(config_));
    if (followed_.has_value() && *followed_ == time) return OkStatus();
    if (!time && Pins().empty()) {
      followed_.emplace();
      return OkStatus();
    }
  }
  return Change(OkStatus).status();  // What hinders the writing is reported at the next pin.
}

StatusOr<std::string> PinFile::Change(const std::function<Status()>& change) {
  if (!HasStandIns(config_)) {
    HONE_RETURN_IF_ERROR(change());
    return store_.Flush();
  }
  const std::lock_guard lock(mutex_);
  const std::optional<FileLock> others = Lock();
  HONE_RETURN_IF_ERROR(Within(PinsFileOf(config_).string(), Read()));
  const std::map<std::string, storage::VerdictPtr> before = Pins();
  HONE_RETURN_IF_ERROR(change());
  const std::string unsaved = store_.Flush();
  const Status written = Write(before);
  return unsaved.empty() ? MessageOf(written) : unsaved;
}

// Some file systems have no locks, and a holder may be stopped.
std::optional<FileLock> PinFile::Lock() const {
  const std::filesystem::path file = PinsFileOf(config_);
  CreatePrivateFolder(file.parent_path()).IgnoreError();
  for (const Clock::time_point start = Clock::now(); Clock::now() - start < kPinsLockPatience;) {
    StatusOr<FileLock> lock = FileLock::Try(file.parent_path() / "lock", "");
    if (lock.ok()) return *std::move(lock);
    if (!absl::IsAlreadyExists(lock.status())) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return std::nullopt;
}

Status PinFile::Read() {
  const Time time = storage::TimeOf(PinsFileOf(config_));
  listed_.clear();
  if (time) {
    HONE_ASSIGN_OR_RETURN(const std::string bundle, ReadFile(PinsFileOf(config_)));
    HONE_RETURN_IF_ERROR(ReadBundle(bundle, [&](const Parcel& parcel) {
      const v1::Verdict& verdict = listed_[parcel.entry.verdict().key().id()] =
          parcel.entry.verdict();
      for (bool done = false; !done;) {
        const storage::VerdictPtr latest = store_.Latest(verdict.key().id());
        done =
            verdict.has_pin()
                ? (latest && HaveSamePin(verdict, latest->Head())) || take_(latest, parcel)
                : !latest || !latest->pinned() || store_.Replace(latest, Unpinned(latest->Whole()));
      }
      return OkStatus();
    }));
  }
  followed_.emplace(time);
  return OkStatus();
}

// Only if there is news, since each writing makes the other daemons read.
Status PinFile::Write(const std::map<std::string, storage::VerdictPtr>& before) {
  const std::map<std::string, storage::VerdictPtr> pins = Pins();
  bool news = pins != before;
  for (const auto& [key, pin] : before) news |= listed_.try_emplace(key, pin->Whole()).second;
  if (!news) return OkStatus();
  return WriteFile(PinsFileOf(config_), [&](const Sink& sink) {
    BundleWriter writer(sink);
    for (const auto& [key, pin] : pins) HONE_RETURN_IF_ERROR(writer.Add(store_.ParcelOf(*pin)));
    for (const auto& [key, verdict] : listed_) {
      Parcel ended;
      *ended.entry.mutable_verdict() = Unpinned(verdict);
      if (!pins.contains(key)) HONE_RETURN_IF_ERROR(writer.Add(ended));
    }
    return writer.Finish();
  });
}

std::map<std::string, storage::VerdictPtr> PinFile::Pins() const {
  std::map<std::string, storage::VerdictPtr> pins;
  for (const storage::VerdictPtr& pin : store_.Pins()) pins[pin->id()] = pin;
  return pins;
}

}  // namespace hone::server
