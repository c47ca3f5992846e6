#include "base/unix_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace hone {
namespace {

StatusOr<sockaddr_un> AddressOf(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.empty() || path.native().size() >= sizeof address.sun_path) {
    return BadInput("the socket path '{}' must have 1 to {} bytes", path.string(),
                    sizeof address.sun_path - 1);
  }
  path.native().copy(address.sun_path, sizeof address.sun_path);
  return address;
}

UniqueFd NewSocket() {
  return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

}  // namespace

std::optional<std::filesystem::path> UnixSocketPath(std::string_view address) {
  for (const std::string_view scheme : {"unix://", "unix:"}) {
    if (address.starts_with(scheme)) return address.substr(scheme.size());
  }
  return std::nullopt;
}

bool IsListening(const std::filesystem::path& path) {
  const StatusOr<sockaddr_un> address = AddressOf(path);
  if (!address.ok()) return false;
  const UniqueFd fd = NewSocket();
  return connect(fd.get(), reinterpret_cast<const sockaddr*>(&*address), sizeof *address) == 0 ||
         errno == EAGAIN;  // A listener whose backlog is full.
}

StatusOr<UniqueFd> ListenPrivately(const std::filesystem::path& path, std::optional<gid_t> group) {
  HONE_ASSIGN_OR_RETURN(const sockaddr_un address, AddressOf(path));
  UniqueFd fd = NewSocket();
  // Nobody can connect before listen(), so the mode is right by the time that it matters.
  if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      (group && chown(path.c_str(), geteuid(), *group) != 0) ||
      chmod(path.c_str(), group ? 0660 : 0600) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on {}", path.string());
  }
  return fd;
}

}  // namespace hone
