// What the kernel says of the other end of a Unix socket.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

namespace hone::server {

std::optional<ucred> PeerOf(int socket);

// Whether it is this process's user, or root.
bool IsOwn(const ucred& peer);

// Whether it was a member when it connected.
bool PeerIsIn(int socket, gid_t group);

// Such as "uid 1000, pid 4242 (python)".
std::string PeerText(int socket);

}  // namespace hone::server
