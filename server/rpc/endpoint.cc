#include "server/rpc/endpoint.h"

#include <sys/socket.h>

#include "base/unix_socket.h"

namespace hone {

StatusOr<Endpoint> Endpoint::Claim(const std::filesystem::path& path, std::optional<gid_t> group) {
  const auto taken = [&](const std::string& by) {
    return Error(Code::kAlreadyExists,
                 "unix:{} is in use by {}; use it, stop it, or listen elsewhere", path.string(),
                 by);
  };
  Endpoint endpoint;
  StatusOr<FileLock> lock =
      FileLock::Try(path.string() + ".lock", fmt::format("honed, process {}", getpid()));
  if (absl::IsAlreadyExists(lock.status())) return taken(MessageOf(lock.status()));
  HONE_ASSIGN_OR_RETURN(endpoint.lock_, std::move(lock));
  if (IsListening(path)) return taken("another program");

  std::error_code ignored;
  if (is_socket(path, ignored)) remove(path, ignored);  // A killed daemon's.
  HONE_ASSIGN_OR_RETURN(endpoint.listener_, ListenPrivately(path, group));
  endpoint.path_ = path;
  return endpoint;
}

UniqueFd Endpoint::Accept() const {
  return UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

void Endpoint::Close() {
  if (listener_) unlink(path_.c_str());
  listener_ = {};
}

}  // namespace hone
