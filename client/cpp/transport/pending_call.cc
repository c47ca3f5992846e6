#include "client/cpp/transport/pending_call.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/fork_safe_mutex.h"
#include "client/cpp/transport/fork.h"

namespace hone::internal {
namespace {

// Most runs are over sooner, so a thread that has nothing to do with them seldom ends a lease.
constexpr std::chrono::seconds kStuckAfter(1);

// Those of the whole process.
struct PendingCalls {
  static PendingCalls& Get() {
    static auto* const kCalls = new PendingCalls;
    return *kCalls;
  }

  ForkSafeMutex mutex;
  std::list<Clock::time_point> starts;  // Guarded by mutex.
};

const std::function<void()>*& InnermostRelease() {
  thread_local const std::function<void()>* release = nullptr;
  return release;
}

}  // namespace

LeaseScope::LeaseScope(std::function<void()> release)
    : release_(std::move(release)), outer_(std::exchange(InnermostRelease(), &release_)) {}

LeaseScope::~LeaseScope() { InnermostRelease() = outer_; }

void ReleaseLease() {
  if (InnermostRelease() != nullptr && !IsForkedChild()) (*InnermostRelease())();
}

PendingCall::PendingCall(Wait wait) {
  if (wait == Wait::kLikely) ReleaseLease();
  PendingCalls& calls = PendingCalls::Get();
  const std::lock_guard lock(calls.mutex);
  place_ = calls.starts.insert(calls.starts.end(), Clock::now());
}

PendingCall::~PendingCall() {
  PendingCalls& calls = PendingCalls::Get();
  const std::lock_guard lock(calls.mutex);
  calls.starts.erase(place_);
}

bool PendingCall::AnyStuckSince(Clock::time_point since) {
  const Clock::time_point latest = Clock::now() - kStuckAfter;
  PendingCalls& calls = PendingCalls::Get();
  const std::lock_guard lock(calls.mutex);
  return std::ranges::any_of(calls.starts,
                             [&](auto start) { return since <= start && start < latest; });
}

}  // namespace hone::internal
