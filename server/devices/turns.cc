#include "server/devices/turns.h"

#include <absl/cleanup/cleanup.h>

#include "base/numbers.h"

namespace hone::server {
namespace {

constexpr Seconds kLockPatience{20};  // A daemon that is not stopped holds it for one round.

std::string LockFileOf(const std::string& device) {
  return fmt::format("/tmp/hone-device-{}.lock", device);
}

}  // namespace

// Nobody waits for another daemon while holding a place that a serving turn needs. All callers
// take devices in the order of their ids, so none waits for another in a ring.
StatusOr<Turns::Turn> Turns::Take(const std::set<std::string>& devices, Purpose purpose) {
  auto parts = std::make_shared<std::vector<Turn>>();
  if (purpose == Purpose::kMeasure) {
    for (const std::string& device : devices) {
      HONE_ASSIGN_OR_RETURN(parts->emplace_back(), AwaitLock(device));
    }
  }
  for (const std::string& device : devices) parts->push_back(Queue(device));
  if (purpose == Purpose::kServe) {
    const std::lock_guard lock(mutex_);
    for (const std::string& device : devices) parts->push_back(TryLock(device).value_or(nullptr));
  }
  return Turn(parts);
}

int64_t Turns::Load(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  const State& state = states_[device];
  return state.arrived - state.served + state.awaiting;
}

bool Turns::Awaited(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  return states_[device].awaiting > 0;
}

bool Turns::Crowded(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  return states_[device].crowded;
}

StatusOr<Turns::Turn> Turns::TryLock(const std::string& device) {
  std::weak_ptr<FileLock>& shared = states_[device].lock;
  if (Turn held = shared.lock()) return held;
  HONE_ASSIGN_OR_RETURN(FileLock file, FileLock::Try(LockFileOf(device), ""));
  const auto held = std::make_shared<FileLock>(std::move(file));
  shared = held;
  return Turn(held);
}

// Null if the work is to go ahead without. A holder that has outlasted one wait gets no other.
StatusOr<Turns::Turn> Turns::AwaitLock(const std::string& device) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(mutex_);
  State& state = states_[device];
  ++state.awaiting;
  const absl::Cleanup done = [&] { --state.awaiting; };
  StatusOr<Turn> held;
  while (absl::IsAlreadyExists((held = TryLock(device)).status()) && !state.crowded &&
         Clock::now() - start < kLockPatience) {
    lock.unlock();
    const bool stops = stopping_.WaitFor(std::chrono::milliseconds(1));
    lock.lock();
    if (stops) return Stopping();
  }

  const bool crowded = absl::IsAlreadyExists(held.status());
  const bool spoiled = !held.ok() && !crowded;
  const bool newly_crowded = !std::exchange(state.crowded, crowded) && crowded;
  const bool newly_spoiled = !std::exchange(state.spoiled, spoiled) && spoiled;
  if (newly_crowded) {
    log_.Warn(fmt::format(
        "another process has held {} for {:g} s; verdicts are provisional until it lets go",
        LockFileOf(device), kLockPatience.count()));
  }
  if (newly_spoiled)
    log_.Warn(MessageOf(held.status()) + "; until it is removed, daemons may time at once");
  return held.value_or(nullptr);
}

Turns::Turn Turns::Queue(const std::string& device) {
  std::unique_lock lock(mutex_);
  State& state = states_[device];
  turn_ended_.wait(lock, [&, ticket = state.arrived++] { return state.served == ticket; });
  return {&state, [this](State* ended) {
            const std::lock_guard ending(mutex_);
            ++ended->served;
            turn_ended_.notify_all();
          }};
}

}  // namespace hone::server
