#include "client/cpp/transport/fork.h"

#include <unistd.h>

#include <atomic>

namespace hone::internal {
namespace {

// The process that first made a call.
std::atomic<pid_t>& FirstCaller() {
  static std::atomic<pid_t> caller = 0;
  return caller;
}

}  // namespace

void NoteDaemonCall() {
  pid_t nobody = 0;
  FirstCaller().compare_exchange_strong(nobody, getpid());
}

bool IsForkedChild() { return FirstCaller() != 0 && FirstCaller() != getpid(); }

}  // namespace hone::internal
