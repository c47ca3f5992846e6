#include "config/found_file.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/unique_fd.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

bool IsOurs(const struct stat& file) { return file.st_uid == geteuid() || file.st_uid == 0; }

// Many systems give each user a group of the same name, and a umask that lets that group write.
bool IsOwnersOwnGroup(const struct stat& file) {
  std::array<char, 4096> user_strings{};
  std::array<char, 4096> group_strings{};
  passwd user_entry{};
  group group_entry{};
  passwd* user = nullptr;
  group* found = nullptr;
  getpwuid_r(file.st_uid, &user_entry, user_strings.data(), user_strings.size(), &user);
  getgrgid_r(file.st_gid, &group_entry, group_strings.data(), group_strings.size(), &found);
  if (user == nullptr || found == nullptr) return false;
  const std::string_view name = user->pw_name;
  for (char* const* member = found->gr_mem; *member != nullptr; ++member) {
    if (*member != name) return false;
  }
  return user->pw_gid == file.st_gid && found->gr_name == name;
}

bool OthersCanWrite(int fd, const struct stat& file) {
  if ((file.st_mode & S_IWOTH) != 0) return true;
  // With an access control list, the group's bits are the most that any of its entries allows.
  return (file.st_mode & S_IWGRP) != 0 &&
         (!IsOwnersOwnGroup(file) || fgetxattr(fd, "system.posix_acl_access", nullptr, 0) > 0);
}

}  // namespace

bool IsOurs(const fs::path& path) {
  struct stat file{};
  return lstat(path.c_str(), &file) == 0 && IsOurs(file);
}

StatusOr<std::string> ReadFoundFile(const fs::path& path) {
  const auto distrust = [&](const char* cause) {
    return Error(Code::kPermissionDenied, "{} is not read, because {}; to use it, set HONE_CONFIG",
                 path.string(), cause);
  };
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return absl::NotFoundError(path.string());
  if (!IsOurs(path) || !IsOurs(file)) return distrust("another user owns it");
  if (!S_ISREG(file.st_mode)) return distrust("it is no regular file");

  // The name may lead elsewhere by now, so what was opened is judged too.
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!fd && errno == EACCES) return distrust("this user may not open it");
  if (!fd || fstat(fd.get(), &file) != 0)
    return BadInput("{}", MessageOf(SystemError("cannot read {}", path.string())));
  if (!IsOurs(file) || OthersCanWrite(fd.get(), file))
    return distrust("other users can write it, which chmod go-w ends");
  StatusOr<std::string> text = ReadToEnd(fd.get(), path.string());
  return text.ok() ? std::move(text) : BadInput("{}", MessageOf(text.status()));
}

bool LiesWithin(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path top = fs::canonical(folder, error);
  if (error) return false;
  const fs::path real = fs::weakly_canonical(path, error);
  if (error || std::ranges::mismatch(top, real).in1 != top.end()) return false;
  // A link that is left leads to what does not exist yet, which may be anywhere.
  for (fs::path part = real; part.has_relative_path(); part = part.parent_path()) {
    if (fs::is_symlink(part, error)) return false;
  }
  return true;
}

}  // namespace hone
