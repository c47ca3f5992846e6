#include "base/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "base/unique_fd.h"

namespace hone {

namespace fs = std::filesystem;

Status CreatePrivateFolder(const fs::path& path) {
  if (path.empty() || access(path.c_str(), F_OK) == 0) return OkStatus();
  if (path.has_relative_path()) HONE_RETURN_IF_ERROR(CreatePrivateFolder(path.parent_path()));
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return OkStatus();
  return SystemError("cannot create {}", path.string());
}

Status CreatePrivateFile(const fs::path& path) {
  if (access(path.c_str(), F_OK) == 0) return OkStatus();
  HONE_RETURN_IF_ERROR(CreatePrivateFolder(path.parent_path()));
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  return file ? OkStatus() : SystemError("cannot create {}", path.string());
}

StatusOr<fs::path> PrivateFolder() {
  // Not $TMPDIR or $XDG_RUNTIME_DIR: they differ between one user's jobs, which must meet.
  const std::string usual = fmt::format("/tmp/hone-{}", geteuid());
  if (IsPrivateFolder(usual)) return usual;

  // Whoever had the earlier names may have given them up since.
  std::set<fs::path> earlier;
  std::error_code error;
  for (fs::directory_iterator entry("/tmp", error), end; entry != end; entry.increment(error)) {
    if (entry->path().native().starts_with(usual + ".") && IsPrivateFolder(*entry))
      earlier.insert(*entry);
  }
  if (!earlier.empty()) return *earlier.begin();

  for (int taken = 0;; ++taken) {
    const std::string folder = taken == 0 ? usual : fmt::format("{}.{}", usual, taken);
    const bool made = mkdir(folder.c_str(), 0700) == 0;
    if (!made && errno != EEXIST) return SystemError("cannot create {}", folder);
    if (IsPrivateFolder(folder)) return folder;
    if (made)
      return Error(Code::kFailedPrecondition, "/tmp cannot keep {} private; set HONE_SERVER",
                   folder);
  }
}

bool IsPrivateFolder(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & 077) == 0;
}

}  // namespace hone
