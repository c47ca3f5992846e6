#include "server/access/peer.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "base/files.h"

namespace hone::server {

std::optional<ucred> PeerOf(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

bool IsOwn(const ucred& peer) { return peer.uid == geteuid() || peer.uid == 0; }

bool PeerIsIn(int socket, gid_t group) {
  if (const std::optional<ucred> peer = PeerOf(socket); peer && peer->gid == group) return true;
  std::vector<gid_t> groups(NGROUPS_MAX);
  auto size = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) return false;
  groups.resize(size / sizeof(gid_t));
  return std::ranges::count(groups, group) > 0;
}

std::string PeerText(int socket) {
  const std::optional<ucred> peer = PeerOf(socket);
  if (!peer) return "a caller that has left";
  std::string program = ReadFile(fmt::format("/proc/{}/comm", peer->pid)).value_or("");
  std::erase_if(program, [](char c) { return c < ' ' || c > '~'; });
  return fmt::format("uid {}, pid {} ({})", peer->uid, peer->pid, program);
}

}  // namespace hone::server
