#pragma once

#include <list>
#include <mutex>

namespace hone {

// A mutex that a forked child finds free, with what it guards intact: fork() waits until no thread
// holds any. So a holder must not wait for the daemon, call its caller's code, or fork. Locking
// costs what a std::mutex does.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::list<std::mutex*>::iterator place_;
};

}  // namespace hone
