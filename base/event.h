#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <chrono>

#include "base/unique_fd.h"

namespace hone {

// A flag that is set once, and that poll() can wait for beside other descriptors. Thread-safe.
class Event {
 public:
  void Set() const { eventfd_write(fd_.get(), 1); }

  // Returns whether the flag is set, after waiting for it at most this long.
  bool WaitFor(std::chrono::milliseconds limit) const {
    pollfd entry{.fd = fd_.get(), .events = POLLIN, .revents = 0};
    return poll(&entry, 1, static_cast<int>(limit.count())) > 0;
  }

  bool IsSet() const { return WaitFor({}); }
  int fd() const { return fd_.get(); }

 private:
  UniqueFd fd_{eventfd(0, EFD_CLOEXEC)};
};

}  // namespace hone
