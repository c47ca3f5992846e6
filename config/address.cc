#include "config/address.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

namespace hone {

StatusOr<std::string> AddressOf(const Config& config) {
  if (!config.address.empty()) return config.address;

  // Not $TMPDIR or $XDG_RUNTIME_DIR: they differ between one user's jobs, which must meet.
  const std::string folder = fmt::format("/tmp/hone-{}", geteuid());
  struct stat status{};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    return SystemError("cannot create {}", folder);
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    return Error(Code::kFailedPrecondition,
                 "{} is not a folder that only this user can enter; remove it, or set HONE_SERVER",
                 folder);
  }
  return fmt::format("unix:{}/{:.16}{}.sock", folder, Hash(config.store.native()),
                     config.disable_cache ? "-memory" : "");
}

}  // namespace hone
