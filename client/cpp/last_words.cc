#include "client/cpp/last_words.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>
#include <tuple>

namespace hone {
namespace {

constexpr std::array kRequests = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
constexpr std::array kFaults = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

// A thread that has faulted may hold a lock that the words need, so it waits no longer than this.
constexpr int kPatienceMs = 1000;

bool IsFault(int signal) { return std::ranges::count(kFaults, signal) > 0; }

class Speaker {
 public:
  static Speaker& Get() {
    static auto* const kSpeaker = new Speaker;
    return *kSpeaker;
  }

  std::list<LastWords::Say>::iterator Add(LastWords::Say say) {
    const std::lock_guard lock(mutex_);
    if (words_.empty()) Replace(SIG_DFL, &Catch);
    return words_.insert(words_.end(), std::move(say));
  }

  void Remove(std::list<LastWords::Say>::iterator place) {
    const std::lock_guard lock(mutex_);
    words_.erase(place);
    if (words_.empty()) Replace(&Catch, SIG_DFL);
  }

 private:
  Speaker() { std::thread(&Speaker::Await, this).detach(); }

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
    Speaker& speaker = Get();
    if (getpid() == speaker.process_) {  // A forked child has no such thread.
      speaker.caught_ = signal;
      speaker.caught_.notify_one();
      if (!IsFault(signal)) return;
      for (int ms = 0; ms < kPatienceMs && !speaker.has_spoken_; ++ms) poll(nullptr, 0, 1);
    }
    std::ignore = raise(signal);  // On this thread, which a core dump then shows.
  }

  void Await() {
    caught_.wait(0);
    const std::lock_guard lock(mutex_);
    const bool faulted = IsFault(caught_);
    for (const auto& say : words_)
      say(faulted ? LastWords::Cause::kFault : LastWords::Cause::kRequest);
    has_spoken_ = true;
    if (!faulted) kill(getpid(), caught_);
  }

  const pid_t process_ = getpid();
  std::atomic<int> caught_ = 0;
  std::atomic<bool> has_spoken_ = false;
  std::mutex mutex_;
  std::list<LastWords::Say> words_;  // Guarded by mutex_.
};

}  // namespace

LastWords::LastWords(Say say) : place_(Speaker::Get().Add(std::move(say))) {}

LastWords::~LastWords() { Speaker::Get().Remove(place_); }

}  // namespace hone
