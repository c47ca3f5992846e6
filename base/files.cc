#include "base/files.h"

#include <fcntl.h>

#include <array>

#include "base/unique_fd.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

bool WriteParts(const fs::path& path, std::initializer_list<std::string_view> parts) {
  const UniqueFd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!fd) return false;
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const ssize_t written = TEMP_FAILURE_RETRY(write(fd.get(), rest.data(), rest.size()));
      if (written < 0) return false;
      rest.remove_prefix(written);
    }
  }
  return true;
}

}  // namespace

StatusOr<std::string> ReadToEnd(int fd, std::string_view name) {
  std::string content;
  std::array<char, 65536> block{};
  while (const ssize_t got = TEMP_FAILURE_RETRY(read(fd, block.data(), block.size()))) {
    if (got < 0) return SystemError("cannot read {}", name);
    content.append(block.data(), got);
  }
  return content;
}

StatusOr<std::string> ReadFile(const fs::path& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return SystemError("cannot read {}", path.string());
  return ReadToEnd(fd.get(), path.string());
}

Status WriteFile(const fs::path& path, std::initializer_list<std::string_view> parts) {
  std::error_code ignored;
  const fs::file_status existing = fs::symlink_status(path, ignored);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {  // A link, a pipe or a device.
    return WriteParts(path, parts) ? OkStatus() : SystemError("cannot write {}", path.string());
  }
  const fs::path draft = fmt::format("{}.{}.partial", path.string(), getpid());
  if (WriteParts(draft, parts) && rename(draft.c_str(), path.c_str()) == 0) return OkStatus();
  Status failure = SystemError("cannot write {}", path.string());
  fs::remove(draft, ignored);
  return failure;
}

}  // namespace hone
