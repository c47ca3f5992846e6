#include "base/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/unique_fd.h"

namespace hone {

Status CreatePrivateFolder(const std::filesystem::path& path) {
  if (path.empty() || access(path.c_str(), F_OK) == 0) return OkStatus();
  if (path.has_relative_path()) HONE_RETURN_IF_ERROR(CreatePrivateFolder(path.parent_path()));
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return OkStatus();
  return SystemError("cannot create {}", path.string());
}

Status CreatePrivateFile(const std::filesystem::path& path) {
  if (access(path.c_str(), F_OK) == 0) return OkStatus();
  HONE_RETURN_IF_ERROR(CreatePrivateFolder(path.parent_path()));
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  return file ? OkStatus() : SystemError("cannot create {}", path.string());
}

}  // namespace hone
