#include "server/rpc/endpoint.h"

#include <sys/socket.h>

#include "base/files.h"
#include "base/numbers.h"
#include "base/unix_socket.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

std::optional<ucred> PeerOf(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? std::optional(peer)
                                                                        : std::nullopt;
}

std::optional<ucred> PeerNamed(const std::string& peer) {
  return peer.starts_with("fd:") ? PeerOf(static_cast<int>(ParseCount(peer.substr(3)).value_or(-1)))
                                 : std::nullopt;
}

bool IsOwn(const std::optional<ucred>& peer) {
  return peer && (peer->uid == geteuid() || peer->uid == 0);
}

}  // namespace

StatusOr<Endpoint> Endpoint::Claim(const std::string& address) {
  Endpoint endpoint(address);
  const std::optional<fs::path> path = UnixSocketPath(address);
  if (!path) return endpoint;

  const auto taken = [&](const std::string& by) {
    return Error(Code::kAlreadyExists, "{} is in use by {}; use it, stop it, or listen elsewhere",
                 address, by);
  };
  StatusOr<FileLock> lock =
      FileLock::Try(path->string() + ".lock", fmt::format("honed, process {}", getpid()));
  if (absl::IsAlreadyExists(lock.status())) return taken(MessageOf(lock.status()));
  HONE_ASSIGN_OR_RETURN(endpoint.lock_, std::move(lock));
  if (IsListening(*path)) return taken("another program");

  std::error_code ignored;
  if (fs::is_socket(*path, ignored)) fs::remove(*path, ignored);  // A killed daemon's.
  HONE_ASSIGN_OR_RETURN(endpoint.listener_, ListenPrivately(*path));
  endpoint.path_ = *path;
  return endpoint;
}

UniqueFd Endpoint::Accept() const {
  UniqueFd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!IsOwn(PeerOf(connection.get()))) return {};
  return connection;
}

void Endpoint::Close() {
  if (listener_) unlink(path_.c_str());
  listener_ = {};
}

bool IsOwnUser(const std::string& peer) { return IsOwn(PeerNamed(peer)); }

std::string CallerName(const std::string& peer) {
  if (!peer.starts_with("fd:")) return peer;
  const std::optional<ucred> caller = PeerNamed(peer);
  if (!caller) return "a caller that has left";
  std::string program = ReadFile(fmt::format("/proc/{}/comm", caller->pid)).value_or("");
  std::erase_if(program, [](char c) { return c < ' ' || c > '~'; });
  return fmt::format("uid {}, pid {} ({})", caller->uid, caller->pid, program);
}

}  // namespace hone
