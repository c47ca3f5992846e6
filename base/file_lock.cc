#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

namespace hone {
namespace {

constexpr size_t kLongestOwner = 512;

StatusOr<UniqueFd> OpenLockFile(const std::filesystem::path& path) {
  // In a shared folder, anything may have that name. Opening a pipe would wait for its other end.
  constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  UniqueFd fd(open(path.c_str(), kFlags | O_RDWR | O_CREAT, 0644));
  if (!fd) {
    const Status refused = SystemError("cannot create the lock file {}", path.string());
    // Reading is enough for flock, and all that another user's file allows.
    if (fd = UniqueFd(open(path.c_str(), kFlags | O_RDONLY)); !fd) return refused;
  }
  struct stat file{};
  if (fstat(fd.get(), &file) != 0 || !S_ISREG(file.st_mode))
    return Error(Code::kFailedPrecondition, "the lock file {} is no regular file", path.string());
  // Whatever the umask, other users' daemons must be able to open it.
  if ((file.st_mode & ALLPERMS) != 0644) fchmod(fd.get(), 0644);
  return fd;
}

}  // namespace

StatusOr<FileLock> FileLock::Try(const std::filesystem::path& path, std::string_view owner) {
  HONE_ASSIGN_OR_RETURN(UniqueFd fd, OpenLockFile(path));
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return SystemError("cannot lock {}", path.string());
    std::string holder(kLongestOwner, 0);
    holder.resize(std::max<ssize_t>(read(fd.get(), holder.data(), holder.size()), 0));
    return absl::AlreadyExistsError(holder.empty() ? "another process" : holder);
  }
  // The name is a courtesy: the lock holds even where it cannot be written.
  if ((lseek(fd.get(), 0, SEEK_END) == 0 || ftruncate(fd.get(), 0) == 0) && !owner.empty())
    std::ignore = pwrite(fd.get(), owner.data(), owner.size(), 0);
  return FileLock(std::move(fd));
}

// Closing would not be enough if a child that was forked meanwhile still has the descriptor.
FileLock::~FileLock() {
  if (fd_ && getpid() == process_) flock(fd_.get(), LOCK_UN);
}

}  // namespace hone
