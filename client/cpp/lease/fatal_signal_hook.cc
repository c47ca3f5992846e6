#include "client/cpp/lease/fatal_signal_hook.h"

#include <poll.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>
#include <tuple>

namespace hone::internal {
namespace {

constexpr std::array kRequests = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
constexpr std::array kFaults = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

// A thread that has faulted may hold a lock that a callback needs, so it waits no longer than this.
constexpr int kPatienceMs = 1000;

bool IsFault(int signal) { return std::ranges::count(kFaults, signal) > 0; }

class SignalThread {
 public:
  static SignalThread& Get() {
    static auto* const kThread = new SignalThread;
    return *kThread;
  }

  std::list<FatalSignalHook::Callback>::iterator Add(FatalSignalHook::Callback callback) {
    const std::lock_guard lock(mutex_);
    if (callbacks_.empty()) Replace(SIG_DFL, &Catch);
    return callbacks_.insert(callbacks_.end(), std::move(callback));
  }

  void Remove(std::list<FatalSignalHook::Callback>::iterator place) {
    const std::lock_guard lock(mutex_);
    callbacks_.erase(place);
    if (callbacks_.empty()) Replace(&Catch, SIG_DFL);
  }

 private:
  SignalThread() {
    sem_init(&has_caught_, 0, 0);
    std::thread(&SignalThread::Await, this).detach();
  }

  // A handler is used once, so a second signal ends the process at once.
  static void Replace(void (*from)(int), void (*to)(int)) {
    const auto replace = [&](int signal) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) return;
      action.sa_handler = to;
      action.sa_flags = to == SIG_DFL ? 0 : static_cast<int>(SA_RESETHAND | SA_RESTART);
      sigaction(signal, &action, nullptr);
    };
    std::ranges::for_each(kRequests, replace);
    std::ranges::for_each(kFaults, replace);
  }

  static void Catch(int signal) {
    SignalThread& thread = Get();
    if (getpid() == thread.process_) {  // A forked child has no such thread.
      thread.caught_ = signal;
      sem_post(&thread.has_caught_);
      if (!IsFault(signal)) return;
      for (int ms = 0; ms < kPatienceMs && !thread.has_called_; ++ms) poll(nullptr, 0, 1);
    }
    std::ignore = raise(signal);  // On this thread, which a core dump then shows.
  }

  void Await() {
    while (sem_wait(&has_caught_) != 0) continue;
    const std::lock_guard lock(mutex_);
    const bool faulted = IsFault(caught_);
    for (const auto& callback : callbacks_)
      callback(faulted ? FatalSignalHook::Cause::kFault : FatalSignalHook::Cause::kRequest);
    has_called_ = true;
    if (!faulted) kill(getpid(), caught_);
  }

  const pid_t process_ = getpid();
  sem_t has_caught_{};
  std::atomic<int> caught_ = 0;
  std::atomic<bool> has_called_ = false;
  std::mutex mutex_;
  std::list<FatalSignalHook::Callback> callbacks_;  // Guarded by mutex_.
};

}  // namespace

FatalSignalHook::FatalSignalHook(Callback callback)
    : place_(SignalThread::Get().Add(std::move(callback))) {}

FatalSignalHook::~FatalSignalHook() { SignalThread::Get().Remove(place_); }

}  // namespace hone::internal
