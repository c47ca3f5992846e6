#include "base/files.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <optional>
#include <random>

#include "base/unique_fd.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // As in Linux.
constexpr const char* kAccessList = "system.posix_acl_access";

Status CannotWrite(const fs::path& name) { return SystemError("cannot write {}", name.string()); }

Sink SinkInto(const UniqueFd& fd, const fs::path& name) {
  return [&](std::string_view rest) {
    while (!rest.empty()) {
      const ssize_t written = TEMP_FAILURE_RETRY(write(fd.get(), rest.data(), rest.size()));
      if (written < 0) return CannotWrite(name);
      rest.remove_prefix(written);
    }
    return OkStatus();
  };
}

// Where a name's symbolic links end, which need not exist. None if one of them stands for an open
// descriptor, as /dev/stdout does: whoever has that open would not see a replacement.
std::optional<fs::path> TargetOf(fs::path path) {
  std::error_code error;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    const fs::path folder = fs::canonical(fs::absolute(path, error).parent_path(), error);
    if (folder.native().starts_with("/proc/")) return std::nullopt;
    path = folder / fs::read_symlink(path, error);
  }
  return path;
}

// Nobody gains access. Only root can keep another's ownership, and only a member a group.
bool CopyAccess(const UniqueFd& from, const struct stat& old, const UniqueFd& to) {
  if (fchown(to.get(), old.st_uid, old.st_gid) != 0 && fchown(to.get(), -1, old.st_gid) != 0)
    return fchmod(to.get(), old.st_mode & S_IRWXU) == 0;
  std::string list(XATTR_SIZE_MAX, 0);
  const ssize_t size = fgetxattr(from.get(), kAccessList, list.data(), list.size());
  if (size > 0) return fsetxattr(to.get(), kAccessList, list.data(), size, 0) == 0;
  fremovexattr(to.get(), kAccessList);  // The folder may have given it one.
  return fchmod(to.get(), old.st_mode & ACCESSPERMS) == 0;
}

Status Drain(int fd, std::string_view name, size_t piece_bytes, const Sink& sink) {
  std::string piece(piece_bytes, 0);
  while (const ssize_t got = TEMP_FAILURE_RETRY(read(fd, piece.data(), piece.size()))) {
    if (got < 0) return SystemError("cannot read {}", name);
    HONE_RETURN_IF_ERROR(sink(std::string_view(piece).substr(0, got)));
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::string> ReadToEnd(int fd, std::string_view name) {
  std::string content;
  // Growing by doubling would hold a large file twice.
  if (struct stat file{}; fstat(fd, &file) == 0 && S_ISREG(file.st_mode))
    content.reserve(file.st_size);
  HONE_RETURN_IF_ERROR(Drain(fd, name, 1 << 16, [&](std::string_view piece) {
    content += piece;
    return OkStatus();
  }));
  return content;
}

StatusOr<std::string> ReadFile(const fs::path& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return SystemError("cannot read {}", path.string());
  return ReadToEnd(fd.get(), path.string());
}

Status CopyFile(const fs::path& path, const Sink& sink) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return SystemError("cannot read {}", path.string());
  return Drain(fd.get(), path.string(), 1 << 20, sink);
}

Status WriteFile(const fs::path& path, std::initializer_list<std::string_view> parts) {
  return WriteFile(path, [&](const Sink& sink) {
    for (const std::string_view part : parts) HONE_RETURN_IF_ERROR(sink(part));
    return OkStatus();
  });
}

Status WriteFile(const fs::path& path, const std::function<Status(const Sink&)>& produce) {
  // This changes nothing, and has Linux say whether the links may be followed and the file written.
  const UniqueFd old(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  struct stat kind{};
  if (old ? fstat(old.get(), &kind) != 0 : errno != ENOENT) return CannotWrite(path);
  const std::optional<fs::path> target = TargetOf(path);
  if (!target || (old && !S_ISREG(kind.st_mode))) {
    if (S_ISREG(kind.st_mode) && lseek(old.get(), 0, SEEK_END) < 0) return CannotWrite(path);
    return produce(SinkInto(old, path));
  }

  // Processes on other machines may have this one's id.
  const fs::path draft =
      target->parent_path() / fmt::format(".hone-{:08x}.partial", std::random_device()());
  const UniqueFd fd(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666));
  if (!fd) return CannotWrite(path);
  absl::Cleanup discard = [&] { unlink(draft.c_str()); };
  HONE_RETURN_IF_ERROR(produce(SinkInto(fd, path)));
  // A network's file system reports a full disk only at the sync.
  if ((old && !CopyAccess(old, kind, fd)) || fsync(fd.get()) != 0 ||
      rename(draft.c_str(), target->c_str()) != 0)
    return CannotWrite(path);
  std::move(discard).Cancel();
  return OkStatus();
}

}  // namespace hone
