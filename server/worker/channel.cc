#include "server/worker/channel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace hone::server {
namespace {

// The length, with room for one descriptor. A sender adds the message's bytes as the second part.
struct Header {
  uint32_t length = 0;
  std::array<iovec, 2> parts{{{.iov_base = &length, .iov_len = sizeof length}, {}}};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_name = nullptr,
                 .msg_namelen = 0,
                 .msg_iov = parts.data(),
                 .msg_iovlen = parts.size(),
                 .msg_control = control.data(),
                 .msg_controllen = control.size(),
                 .msg_flags = 0};
};

Status Gone() { return absl::AbortedError("the other process has gone"); }

}  // namespace

Status Send(int socket, const google::protobuf::MessageLite& message, int attached) {
  std::string bytes = message.SerializeAsString();
  Header header;
  header.length = bytes.size();
  header.parts[1] = {.iov_base = bytes.data(), .iov_len = bytes.size()};
  if (attached >= 0) {
    cmsghdr& rights = *CMSG_FIRSTHDR(&header.message);
    rights.cmsg_len = CMSG_LEN(sizeof attached);
    rights.cmsg_level = SOL_SOCKET;
    rights.cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(&rights), &attached, sizeof attached);
  } else {
    header.message.msg_controllen = 0;
  }
  const ssize_t begun = TEMP_FAILURE_RETRY(sendmsg(socket, &header.message, MSG_NOSIGNAL));
  if (begun < ssize_t{sizeof header.length}) return Gone();
  for (auto rest = std::string_view(bytes).substr(begun - sizeof header.length); !rest.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return Gone();
    rest.remove_prefix(sent);
  }
  return OkStatus();
}

StatusOr<UniqueFd> Receive(int socket, google::protobuf::MessageLite& message) {
  Header header;
  if (TEMP_FAILURE_RETRY(recvmsg(socket, &header.message, MSG_WAITALL | MSG_CMSG_CLOEXEC)) !=
      sizeof header.length) {
    return Gone();
  }
  int descriptor = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header.message))
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  UniqueFd attached(descriptor);

  if (header.length > INT32_MAX) return absl::InternalError("a worker's message is garbled");
  std::string bytes(header.length, '\0');
  for (size_t have = 0; have < bytes.size();) {
    const ssize_t got = TEMP_FAILURE_RETRY(recv(socket, &bytes[have], bytes.size() - have, 0));
    if (got <= 0) return Gone();
    have += got;
  }
  if (!message.ParseFromString(bytes)) return absl::InternalError("a worker's message is garbled");
  return attached;
}

}  // namespace hone::server
