#include "client/cpp/last_words.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

namespace hone {
namespace {

constexpr std::array kEndingSignals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

class Speaker {
 public:
  static Speaker& Get() {
    static auto* const kSpeaker = new Speaker;
    return *kSpeaker;
  }

  std::list<std::function<void()>>::iterator Add(std::function<void()> say) {
    const std::lock_guard lock(mutex_);
    if (words_.empty()) Replace(SIG_DFL, &Catch);
    return words_.insert(words_.end(), std::move(say));
  }

  void Remove(std::list<std::function<void()>>::iterator place) {
    const std::lock_guard lock(mutex_);
    words_.erase(place);
    if (words_.empty()) Replace(&Catch, SIG_DFL);
  }

 private:
  Speaker() { std::thread(&Speaker::Await, this).detach(); }

  // A handler is used once, so a second signal ends the process at once.
  static void Replace(void (*from)(int), void (*to)(int)) {
    for (const int signal : kEndingSignals) {
      struct sigaction action{};
      if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) continue;
      action.sa_handler = to;
      action.sa_flags = to == SIG_DFL ? 0 : static_cast<int>(SA_RESETHAND | SA_RESTART);
      sigaction(signal, &action, nullptr);
    }
  }

  static void Catch(int signal) {
    Speaker& speaker = Get();
    if (getpid() != speaker.process_) kill(getpid(), signal);  // A forked child has no such thread.
    speaker.caught_ = signal;
    speaker.caught_.notify_one();
  }

  void Await() {
    caught_.wait(0);
    const std::lock_guard lock(mutex_);
    for (const auto& say : words_) say();
    kill(getpid(), caught_);
  }

  const pid_t process_ = getpid();
  std::atomic<int> caught_ = 0;
  std::mutex mutex_;
  std::list<std::function<void()>> words_;  // Guarded by mutex_.
};

}  // namespace

LastWords::LastWords(std::function<void()> say) : place_(Speaker::Get().Add(std::move(say))) {}

LastWords::~LastWords() { Speaker::Get().Remove(place_); }

}  // namespace hone
