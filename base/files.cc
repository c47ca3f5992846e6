#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <random>

#include "base/unique_fd.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

Status WriteAll(int fd, std::string_view rest, const fs::path& name) {
  while (!rest.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, rest.data(), rest.size()));
    if (written < 0) return SystemError("cannot write {}", name.string());
    rest.remove_prefix(written);
  }
  return OkStatus();
}

Status WriteInPlace(const fs::path& file, const fs::path& name,
                    const std::function<Status(const Sink&)>& produce) {
  const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!fd) return SystemError("cannot write {}", name.string());
  HONE_RETURN_IF_ERROR(
      produce([&](std::string_view bytes) { return WriteAll(fd.get(), bytes, name); }));
  // A network's file system reports a full disk only now.
  if (file != name && fdatasync(fd.get()) != 0)
    return SystemError("cannot write {}", name.string());
  return OkStatus();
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
  std::error_code ignored;
  const fs::file_status existing = fs::symlink_status(path, ignored);
  if (fs::exists(existing) && !fs::is_regular_file(existing))  // A link, a pipe or a device.
    return WriteInPlace(path, path, produce);
  // Processes on other machines may have this one's id.
  const fs::path draft = fmt::format("{}.{:08x}.partial", path.string(), std::random_device()());
  Status status = WriteInPlace(draft, path, produce);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0)
    status = SystemError("cannot write {}", path.string());
  if (!status.ok()) fs::remove(draft, ignored);
  return status;
}

}  // namespace hone
