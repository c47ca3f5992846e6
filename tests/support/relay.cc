#include "tests/support/relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <random>

#include "base/unix_socket.h"

namespace hone::test {
namespace {

constexpr int kSilenceMs = 50;
constexpr size_t kMostRelayedBytes = 3000;

UniqueFd ConnectedTo(const std::filesystem::path& path) {
  UniqueFd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.native().copy(address.sun_path, sizeof address.sun_path - 1);
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    return {};
  return connection;
}

void Relay(const UniqueFd& one, const UniqueFd& other, size_t bytes) {
  std::array<pollfd, 2> ends = {{{one.get(), POLLIN, 0}, {other.get(), POLLIN, 0}}};
  std::array<char, kMostRelayedBytes> buffer{};
  while (bytes > 0 && poll(ends.data(), ends.size(), kSilenceMs) > 0) {
    const size_t from = ends[0].revents != 0 ? 0 : 1;
    const ssize_t got = read(ends[from].fd, buffer.data(), bytes);
    if (got <= 0 || send(ends[1 - from].fd, buffer.data(), got, MSG_NOSIGNAL) != got) return;
    bytes -= got;
  }
}

}  // namespace

FaultyRelay::FaultyRelay(const Daemon& daemon)
    : daemon_(daemon.folder() / "socket"),
      config_(daemon.config()),
      listener_(Value(ListenPrivately(daemon.folder() / "relay"))),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {
  config_.address = "unix:" + (daemon.folder() / "relay").string();
}

void FaultyRelay::Run(const std::stop_token& stop) {
  std::minstd_rand random;
  for (pollfd waiting{listener_.get(), POLLIN, 0}; !stop.stop_requested();) {
    if (poll(&waiting, 1, kSilenceMs) <= 0) continue;
    const UniqueFd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    Relay(client, ConnectedTo(daemon_), 1 + random() % kMostRelayedBytes);
    ++cuts_;
  }
}

}  // namespace hone::test
