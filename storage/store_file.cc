#include "storage/store_file.h"

#include <unistd.h>

#include <fstream>
#include <thread>

#include "base/numbers.h"
#include "base/private_files.h"
#include "storage/schema.h"

namespace hone::storage {
namespace {

namespace fs = std::filesystem;

// How long opening waits for a lock that another program holds.
constexpr Seconds kPatience{10};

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

Status Load(Database& database, StoreFile& file) {
  HONE_ASSIGN_OR_RETURN(const std::string check, database.Value("PRAGMA quick_check(1)"));
  if (check != "ok") return absl::DataLossError(check);
  Damages damages;
  HONE_ASSIGN_OR_RETURN(auto verdicts, ReadVerdicts(database, damages));
  HONE_ASSIGN_OR_RETURN(file.recipes, ReadRecipes(database, damages));
  file.verdicts = std::move(verdicts);
  file.damages = std::move(damages);
  return OkStatus();
}

Status OpenForWriting(const fs::path& path, StoreFile& file) {
  HONE_RETURN_IF_ERROR(CreatePrivateFile(path));  // SQLite gives its other files the same mode.
  HONE_ASSIGN_OR_RETURN(Database database, Database::Open(path, Database::Mode::kWrite));
  if (database.read_only()) return absl::FailedPreconditionError("it is read-only");
  HONE_RETURN_IF_ERROR(VersionOf(database).status());
  HONE_RETURN_IF_ERROR(database.Script(
      "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
  HONE_RETURN_IF_ERROR(Migrate(database));
  HONE_RETURN_IF_ERROR(Load(database, file));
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

StatusOr<fs::path> MoveAside(const fs::path& path) {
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
  return aside;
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
  const Status status = OpenForWriting(path, file);
  if (!absl::IsDataLoss(status) && !absl::IsInvalidArgument(status)) return status;

  if (!IsMarked(path, kApplicationIdAt, "Hone")) return NotAStore();
  HONE_ASSIGN_OR_RETURN(const fs::path aside, MoveAside(path));
  options.warn(fmt::format("the store {} is damaged ({}); it is now {}, and a new store is begun",
                           path.string(), MessageOf(status), aside.string()));
  return OpenForWriting(path, file);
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
      if (file.read_only && !Load(*file.read_only, file).ok()) file.read_only.reset();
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
  HONE_ASSIGN_OR_RETURN(file.database, Database::Open(":memory:", Database::Mode::kWrite));
  HONE_RETURN_IF_ERROR(Migrate(file.database));
  return file;
}

Status ReopenStoreFile(const StoreOptions& options, StoreFile& file) {
  file.read_only.reset();  // Closing it later would drop the writer's locks on the same file.
  const Status status = OpenOnDisk(options, file);
  file.awaited = !status.ok();
  if (file.awaited) file.read_only = OpenForReading(options.path);
  return status;
}

}  // namespace hone::storage
