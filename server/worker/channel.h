// Messages between the daemon and a worker: a length and then the bytes, on a socket pair.
#pragma once

#include <google/protobuf/message_lite.h>

#include "base/status.h"
#include "base/unique_fd.h"

namespace hone::server {

// The descriptor on which a worker finds its end.
inline constexpr int kWorkerChannel = 3;

// A copy of the descriptor `attached`, unless it is negative, travels with the message.
Status Send(int socket, const google::protobuf::MessageLite& message, int attached = -1);

// Returns the descriptor that came with the message, if any. Fails if the other end has gone.
StatusOr<UniqueFd> Receive(int socket, google::protobuf::MessageLite& message);

}  // namespace hone::server
