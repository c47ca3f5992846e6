#include "server/rpc/endpoint.h"

#include <sys/socket.h>

#include "base/private_files.h"
#include "base/unix_socket.h"

namespace hone::server {

Endpoint::Endpoint(std::filesystem::path path, std::optional<gid_t> group)
    : path_(std::move(path)),
      group_(group),
      in_private_folder_(IsPrivateFolder(path_.parent_path())) {}

StatusOr<Endpoint> Endpoint::Claim(const std::filesystem::path& path, std::optional<gid_t> group) {
  Endpoint endpoint(path, group);
  HONE_RETURN_IF_ERROR(endpoint.Reclaim());
  return endpoint;
}

Status Endpoint::Reclaim() {
  const auto taken = [&](const std::string& by) {
    return Error(Code::kAlreadyExists,
                 "unix:{} is in use by {}; use it, stop it, or listen elsewhere", path_.string(),
                 by);
  };
  if (const std::filesystem::path folder = path_.parent_path(); in_private_folder_) {
    mkdir(folder.c_str(), 0700);
    if (!IsPrivateFolder(folder))
      return Error(Code::kFailedPrecondition, "{} is no longer this user's", folder.string());
  }
  if (!lock_ || lock_file_.IsLost()) {
    const std::string name = path_.string() + ".lock";
    StatusOr<FileLock> lock = FileLock::Try(name, fmt::format("honed, process {}", getpid()));
    if (absl::IsAlreadyExists(lock.status())) return taken(MessageOf(lock.status()));
    HONE_ASSIGN_OR_RETURN(lock_, std::move(lock));
    lock_file_ = FileWatch(name);
  }
  if (listener_ && !socket_file_.IsLost()) return OkStatus();
  if (IsListening(path_)) return taken("another program");

  std::error_code ignored;
  if (is_socket(path_, ignored)) remove(path_, ignored);  // A killed daemon's.
  HONE_ASSIGN_OR_RETURN(listener_, ListenPrivately(path_, group_));
  socket_file_ = FileWatch(path_);
  return OkStatus();
}

UniqueFd Endpoint::Accept() const {
  return UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

void Endpoint::Close() {
  if (listener_ && !socket_file_.IsLost()) unlink(path_.c_str());
  listener_ = {};
}

}  // namespace hone::server
