#include "storage/store_file.h"

#include <unistd.h>

#include <thread>

#include "base/numbers.h"
#include "storage/schema.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// How long opening waits for a lock that another program holds.
constexpr Seconds kPatience{10};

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

Status OpenForReading(const fs::path& path, Database::Mode mode, StoreFile& file) {
  HONE_ASSIGN_OR_RETURN(Database database, Database::Open(path, mode));
  HONE_RETURN_IF_ERROR(VersionOf(database).status());
  HONE_RETURN_IF_ERROR(Load(database, file));
  file.read_only = std::move(database);
  return OkStatus();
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

Status OpenOrReplace(const StoreOptions& options, StoreFile& file) {
  Status status = OpenForWriting(options.path, file);
  for (const auto end = Clock::now() + kPatience;
       absl::IsUnavailable(status) && Clock::now() < end;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    status = OpenForWriting(options.path, file);
  }
  if (!absl::IsDataLoss(status) && !absl::IsInvalidArgument(status)) return status;

  HONE_ASSIGN_OR_RETURN(const fs::path aside, MoveAside(options.path));
  options.warn(fmt::format("the store {} is damaged ({}); it is now {}, and a new store is begun",
                           options.path.string(), MessageOf(status), aside.string()));
  return OpenForWriting(options.path, file);
}

Status OpenOnDisk(const StoreOptions& options, StoreFile& file) {
  std::error_code error;
  fs::create_directories(options.path.parent_path(), error);
  if (fs::is_directory(options.path, error)) return absl::FailedPreconditionError("it is a folder");
  HONE_ASSIGN_OR_RETURN(file.lock, FileLock::Try(options.path.string() + ".lock", options.owner));
  return OpenOrReplace(options, file);
}

}  // namespace

StatusOr<StoreFile> OpenStoreFile(const StoreOptions& options) {
  StoreFile file;
  if (options.path.empty()) {
    file.problem = "the persistent cache is disabled";
  } else {
    const Status status = OpenOnDisk(options, file);
    if (status.ok()) return file;
    if (absl::IsAlreadyExists(status)) {
      return Error(Code::kAlreadyExists,
                   "the store {} is in use by {}; use that daemon, or another store",
                   options.path.string(), MessageOf(status));
    }
    file.problem =
        fmt::format("cannot write the store {}: {}", options.path.string(), MessageOf(status));
    // In a read-only folder, a WAL database opens only as immutable.
    const bool readable = !absl::IsOutOfRange(status) &&
                          (OpenForReading(options.path, Database::Mode::kRead, file).ok() ||
                           OpenForReading(options.path, Database::Mode::kImmutable, file).ok());
    options.warn(fmt::format(
        "{}. {}", file.problem,
        readable ? "Its answers are served, but new ones are not saved" : "Nothing will be saved"));
  }
  HONE_ASSIGN_OR_RETURN(file.database, Database::Open(":memory:", Database::Mode::kWrite));
  HONE_RETURN_IF_ERROR(Migrate(file.database));
  return file;
}

}  // namespace hone
