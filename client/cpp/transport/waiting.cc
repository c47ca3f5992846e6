#include "client/cpp/transport/waiting.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace hone {
namespace {

constexpr std::chrono::milliseconds kSlice(50);
constexpr std::chrono::milliseconds kPollEvery(2);
constexpr Seconds kTellAfter{10};  // Most tunes are over by then.
constexpr Seconds kTellEvery{60};

const Interruptible*& Innermost() {
  thread_local const Interruptible* innermost = nullptr;
  return innermost;
}

}  // namespace

Interruptible::Interruptible(std::function<bool()> interrupted, Tell tell)
    : interrupted_(std::move(interrupted)),
      tell_(std::move(tell)),
      outer_(std::exchange(Innermost(), this)) {}

Interruptible::~Interruptible() { Innermost() = outer_; }

const Interruptible* Interruptible::Current() { return Innermost(); }

namespace internal {

Status WaitFor(const std::function<std::string()>& what, const WaitSlice& over, Seconds limit) {
  const Interruptible* const scope = Interruptible::Current();
  const Clock::time_point start = Clock::now();
  for (Seconds tell_after = kTellAfter; !over(kSlice);) {
    if (scope != nullptr && scope->interrupted()) return Interrupted();
    const Seconds waited = Clock::now() - start;
    if (waited >= limit)
      return Error(Code::kDeadlineExceeded, "waited {:g} s in vain for {}", limit.count(), what());
    if (waited < tell_after || scope == nullptr || !scope->tell()) continue;
    scope->tell()("waiting for " + what());
    tell_after = waited + kTellEvery;
  }
  return OkStatus();
}

Status PollFor(const std::string& what, const std::function<bool()>& happened, Seconds limit) {
  const auto over = [&](std::chrono::milliseconds slice) {
    for (; slice.count() > 0; slice -= kPollEvery) {
      if (happened()) return true;
      std::this_thread::sleep_for(kPollEvery);
    }
    return false;
  };
  return WaitFor([&] { return what; }, over, limit);
}

bool SleepFor(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace internal
}  // namespace hone
