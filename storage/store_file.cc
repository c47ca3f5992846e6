#include "storage/store_file.h"

#include <unistd.h>

#include <fstream>
#include <thread>

#include "base/numbers.h"
#include "base/private_files.h"
#include "storage/schema.h"
#include "storage/upkeep.h"

namespace hone::storage {
namespace {

namespace fs = std::filesystem;

// How long opening waits for a lock that another program holds.
constexpr Seconds kPatience{10};

// Checking so much takes about 10 ms.
constexpr int64_t kCheckedBytes = 16 << 20;

constexpr std::string_view kSqliteMagic = "SQLite format 3";
constexpr size_t kApplicationIdAt = 68;

// Whether a file has these bytes there. A file of the default name is Hone's, however damaged.
bool IsMarked(const fs::path& path, size_t offset, std::string_view mark) {
  std::string found(mark.size(), 0);
  std::ifstream(path)
      .seekg(static_cast<std::streamoff>(offset))
      .read(found.data(), std::ssize(found));
  return found == mark || path.filename() == "hone.db";
}

Status NotAStore() { return absl::OutOfRangeError("it is not a Hone store; choose another path"); }

// Whether the permissions allow a store there, so that what hinders it may pass.
bool IsWritablePlace(const fs::path& path) {
  fs::path folder = path.parent_path();
  while (access(folder.c_str(), F_OK) != 0 && folder.has_relative_path())
    folder = folder.parent_path();
  return access((folder / ".").c_str(), W_OK) == 0 &&
         (access(path.c_str(), W_OK) == 0 || errno == ENOENT);
}

// A larger file shows its damage as it is read.
Status CheckIfSmall(Database& database) {
  HONE_ASSIGN_OR_RETURN(const int64_t bytes, BytesUsed(database));
  if (bytes > kCheckedBytes) return OkStatus();
  HONE_ASSIGN_OR_RETURN(const std::string check, database.Value("PRAGMA quick_check(1)"));
  return check == "ok" ? OkStatus() : absl::DataLossError(check);
}

StatusOr<std::vector<VerdictPtr>> ReadPins(Database& database, Damages& damages) {
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> keys, PinnedKeys(database));
  std::vector<VerdictPtr> pins;
  for (const std::string& key : keys) {
    HONE_ASSIGN_OR_RETURN(VerdictPtr pin, ReadVerdict(database, key, damages));
    if (pin) pins.push_back(std::move(pin));
  }
  return pins;
}

Status Load(Database& database, bool holds_all, StoreFile& file) {
  HONE_RETURN_IF_ERROR(CheckIfSmall(database));
  Damages damages;
  HONE_ASSIGN_OR_RETURN(auto verdicts,
                        holds_all ? ReadVerdicts(database, damages) : ReadPins(database, damages));
  HONE_ASSIGN_OR_RETURN(const int64_t count,
                        holds_all ? std::ssize(verdicts) : CountKeys(database));
  HONE_ASSIGN_OR_RETURN(file.recipes, ReadRecipes(database, damages));
  file.verdicts = std::move(verdicts);
  file.count = count;
  file.damages = std::move(damages);
  return OkStatus();
}

// Its first read opens the log, which it may not find later.
StatusOr<Database> OpenReader(const fs::path& path) {
  HONE_ASSIGN_OR_RETURN(Database reader, Database::Open(path, Database::Mode::kRead));
  HONE_RETURN_IF_ERROR(CountKeys(reader).status());
  return reader;
}

Status OpenForWriting(const StoreOptions& options, StoreFile& file) {
  const fs::path& path = options.path;
  HONE_RETURN_IF_ERROR(CreatePrivateFile(path));  // SQLite gives its other files the same mode.
  HONE_ASSIGN_OR_RETURN(Database database, Database::Open(path, Database::Mode::kWrite));
  if (database.read_only()) return absl::FailedPreconditionError("it is read-only");
  HONE_RETURN_IF_ERROR(VersionOf(database).status());
  HONE_RETURN_IF_ERROR(database.Script(
      "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
  HONE_RETURN_IF_ERROR(Migrate(database));
  HONE_RETURN_IF_ERROR(Load(database, options.holds_all, file));
  if (!options.holds_all) {
    HONE_ASSIGN_OR_RETURN(Database of_keys, OpenReader(path));
    HONE_ASSIGN_OR_RETURN(Database of_all, OpenReader(path));
    file.readers = {std::move(of_keys), std::move(of_all)};
  }
  file.database = std::move(database);
  return OkStatus();
}

// In a folder that is read-only or full, a WAL database opens only as immutable.
std::optional<Database> OpenForReading(const fs::path& path) {
  for (const Database::Mode mode : {Database::Mode::kRead, Database::Mode::kImmutable}) {
    StatusOr<Database> database = Database::Open(path, mode);
    if (database.ok() && VersionOf(*database).ok()) return *std::move(database);
  }
  return std::nullopt;
}

// Another daemon may be writing the original.
Status CopyStore(const fs::path& original, const fs::path& path) {
  std::optional<Database> database = OpenForReading(original);
  if (!database) return absl::FailedPreconditionError("it cannot be read");
  const std::string copy = path.string() + ".new";
  for (const char* leftover : {".new", "-wal", "-shm"}) unlink((path.string() + leftover).c_str());
  HONE_RETURN_IF_ERROR(CreatePrivateFile(copy));
  HONE_RETURN_IF_ERROR(database->Run("VACUUM INTO ?", {copy}));
  return rename(copy.c_str(), path.c_str()) == 0 ? OkStatus()
                                                 : SystemError("cannot rename {}", copy);
}

Status MoveAside(const StoreOptions& options, const Status& damage) {
  const fs::path& path = options.path;
  std::string aside;
  for (int64_t stamp = time(nullptr); aside.empty() || access(aside.c_str(), F_OK) == 0; ++stamp) {
    aside = fmt::format("{}.damaged-{}", path.string(), stamp);
  }
  for (const char* suffix : {"-wal", "-shm", ""}) {
    if (rename((path.string() + suffix).c_str(), (aside + suffix).c_str()) != 0 &&
        errno != ENOENT) {
      return SystemError("it is damaged, and cannot be moved to {}", aside);
    }
  }
  options.warn(fmt::format("the store {} is damaged ({}); it is now {}, and a new store is begun",
                           path.string(), MessageOf(damage), aside));
  return OkStatus();
}

Status OpenOnDisk(const StoreOptions& options, StoreFile& file) {
  const fs::path& path = options.path;
  std::error_code ignored;
  if (fs::exists(path, ignored) &&
      (!fs::is_regular_file(path, ignored) ||
       (!fs::is_empty(path, ignored) && !IsMarked(path, 0, kSqliteMagic))))
    return NotAStore();
  if (!file.lock) {
    HONE_RETURN_IF_ERROR(CreatePrivateFolder(path.parent_path()));
    HONE_ASSIGN_OR_RETURN(file.lock, FileLock::Try(path.string() + ".lock", options.owner));
  }
  if (!fs::exists(path, ignored) && fs::exists(options.original, ignored)) {
    if (const Status copied = CopyStore(options.original, path); !copied.ok())
      options.warn(fmt::format("{} begins without the verdicts of {}: {}", path.string(),
                               options.original.string(), MessageOf(copied)));
  }
  const Status status = OpenForWriting(options, file);
  if (!absl::IsDataLoss(status) && !absl::IsInvalidArgument(status)) return status;

  if (!IsMarked(path, kApplicationIdAt, "Hone")) return NotAStore();
  HONE_RETURN_IF_ERROR(MoveAside(options, status));
  return OpenForWriting(options, file);
}

Status OpenPatiently(const StoreOptions& options, StoreFile& file) {
  Status status = OpenOnDisk(options, file);
  for (const auto end = Clock::now() + kPatience;
       absl::IsUnavailable(status) && Clock::now() < end;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    status = OpenOnDisk(options, file);
  }
  return status;
}

Status UseStandIn(StoreFile& file) {
  HONE_ASSIGN_OR_RETURN(file.database, Database::Open(":memory:", Database::Mode::kWrite));
  return Migrate(file.database);
}

}  // namespace

StatusOr<StoreFile> OpenStoreFile(const StoreOptions& options) {
  StoreFile file;
  if (options.path.empty()) {
    file.problem = "the persistent cache is disabled";
  } else {
    const Status status = OpenPatiently(options, file);
    if (status.ok()) return file;
    if (absl::IsAlreadyExists(status)) {
      return Error(Code::kAlreadyExists,
                   "the store {} is in use by {}; use that daemon, or another store",
                   options.path.string(), MessageOf(status));
    }
    if (!absl::IsOutOfRange(status)) {
      file.read_only = OpenForReading(options.path);
      if (file.read_only && !Load(*file.read_only, true, file).ok()) file.read_only.reset();
      file.awaited = IsWritablePlace(options.path);
    }
    if (!file.awaited) {
      file.problem =
          fmt::format("cannot write the store {}: {}", options.path.string(), MessageOf(status));
      options.warn(fmt::format("{}. {}", file.problem,
                               file.read_only ? "Its answers are served, but new ones are not saved"
                                              : "Nothing will be saved"));
    }
  }
  HONE_RETURN_IF_ERROR(UseStandIn(file));
  return file;
}

Status ReopenStoreFile(StoreOptions options, StoreFile& file) {
  options.holds_all = true;
  file.read_only.reset();  // Closing it later would drop the writer's locks on the same file.
  const Status status = OpenOnDisk(options, file);
  file.awaited = !status.ok();
  if (file.awaited) file.read_only = OpenForReading(options.path);
  return status;
}

Status GiveUpStoreFile(const StoreOptions& options, const Status& damage, StoreFile& file) {
  HONE_RETURN_IF_ERROR(UseStandIn(file));
  file.awaited = true;
  return MoveAside(options, damage);
}

}  // namespace hone::storage
