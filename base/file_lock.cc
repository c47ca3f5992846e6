#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <tuple>

#include "base/files.h"

namespace hone {
namespace {

StatusOr<UniqueFd> OpenLockFile(const std::filesystem::path& path) {
  constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW;
  if (UniqueFd fd(open(path.c_str(), kFlags | O_RDWR | O_CREAT, 0644)); fd) {
    fchmod(fd.get(), 0644);  // Whatever the umask, other users' daemons must be able to open it.
    return fd;
  }
  const Status refused = SystemError("cannot create the lock file {}", path.string());
  // Reading is enough for flock, and all that another user's file allows.
  if (UniqueFd fd(open(path.c_str(), kFlags | O_RDONLY)); fd) return fd;
  return refused;
}

}  // namespace

StatusOr<FileLock> FileLock::Try(const std::filesystem::path& path, std::string_view owner) {
  HONE_ASSIGN_OR_RETURN(UniqueFd fd, OpenLockFile(path));
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return SystemError("cannot lock {}", path.string());
    const std::string holder = ReadFile(path).value_or("");
    return absl::AlreadyExistsError(holder.empty() ? "another process" : holder);
  }
  // The name is a courtesy: the lock holds even where it cannot be written.
  if (ftruncate(fd.get(), 0) == 0) std::ignore = write(fd.get(), owner.data(), owner.size());
  return FileLock(std::move(fd));
}

StatusOr<FileLock> FileLock::Wait(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(UniqueFd fd, OpenLockFile(path));
  if (TEMP_FAILURE_RETRY(flock(fd.get(), LOCK_EX)) != 0) {
    return SystemError("cannot lock {}", path.string());
  }
  return FileLock(std::move(fd));
}

}  // namespace hone
