#include "server/worker/process_pauser.h"

#include <csignal>

namespace hone::server {

ProcessPauser::Hold ProcessPauser::Pause() {
  const std::lock_guard lock(mutex_);
  if (holders_++ == 0) {
    since_ = Clock::now();
    for (const pid_t pid : pids_) killpg(pid, SIGSTOP);
  }
  return {this, [this](void*) {
            const std::lock_guard releasing(mutex_);
            if (--holders_ > 0) return;
            before_ += Clock::now() - since_;
            for (const pid_t pid : pids_) killpg(pid, SIGCONT);
          }};
}

ProcessPauser::Hold ProcessPauser::Attach(pid_t pid) {
  const std::lock_guard lock(mutex_);
  pids_.insert(pid);
  if (holders_ > 0) killpg(pid, SIGSTOP);
  return {this, [this, pid](void*) {
            const std::lock_guard detaching(mutex_);
            pids_.erase(pid);
            if (holders_ > 0) killpg(pid, SIGCONT);
          }};
}

Seconds ProcessPauser::paused_for() const {
  const std::lock_guard lock(mutex_);
  return holders_ > 0 ? before_ + Seconds(Clock::now() - since_) : before_;
}

}  // namespace hone::server
