// Neither gRPC's state nor a client's threads survive a fork, so a forked child makes no calls.
#pragma once

#include "base/status.h"

namespace hone::internal {

// Records that this process is about to call a daemon.
void NoteDaemonCall();

// Whether this process was forked from one that had called a daemon. Its calls fail with Forked().
bool IsForkedChild();
inline Status Forked() {
  return absl::FailedPreconditionError(
      "this process was forked from one that uses Hone, and cannot reach the daemon; spawn it "
      "instead, or fork before the first call");
}

}  // namespace hone::internal
