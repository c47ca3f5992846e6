#include "base/fork_safe_mutex.h"

#include <pthread.h>

#include <algorithm>
#include <thread>

namespace hone {
namespace {

struct Roll {
  std::mutex mutex;
  std::list<std::mutex*> members;  // Guarded by mutex.
};

Roll& TheRoll();

// Holders take them in no one order, and may make another meanwhile. So it is all or none.
void LockAll() {
  for (Roll& roll = TheRoll();; std::this_thread::yield()) {
    roll.mutex.lock();
    const auto held = std::ranges::find_if_not(roll.members, &std::mutex::try_lock);
    if (held == roll.members.end()) return;
    std::ranges::for_each(roll.members.begin(), held, &std::mutex::unlock);
    roll.mutex.unlock();
  }
}

void UnlockAll() {
  std::ranges::for_each(TheRoll().members, &std::mutex::unlock);
  TheRoll().mutex.unlock();
}

// Never destroyed: a member may be another file's static.
Roll& TheRoll() {
  static Roll* const kRoll = [] {
    pthread_atfork(LockAll, UnlockAll, UnlockAll);
    return new Roll;
  }();
  return *kRoll;
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  Roll& roll = TheRoll();
  const std::lock_guard lock(roll.mutex);
  place_ = roll.members.insert(roll.members.end(), &mutex_);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(TheRoll().mutex);
  TheRoll().members.erase(place_);
}

}  // namespace hone
