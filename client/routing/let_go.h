#pragma once

#include <atomic>

#include "client/routing/call.h"

namespace hone::routing {

// Lets go of an operator that Hone has never won, so that its calls are not even described. A few
// still are, and one of those that turns out to be new takes the operator back. It goes by counts
// alone, so the ranks of a job see the same calls. Thread-safe.
class LetGo {
 public:
  // How many calls the next one is to stand for; zero if it is not to be routed.
  int Next() {
    if (losses_.load(std::memory_order_relaxed) < kPatience) return 1;
    return losses_.fetch_add(1, std::memory_order_relaxed) % kLookEvery == 0 ? kLookEvery : 0;
  }

  void Note(Outcome outcome) {
    if (won_.load(std::memory_order_relaxed)) return;
    won_ = outcome == Outcome::kTakenByHone;
    losses_ = outcome == Outcome::kLeftToRival ? losses_ + 1 : 0;
  }

  void Forget() {
    won_ = false;
    losses_ = 0;
  }

 private:
  static constexpr int kPatience = 1024;
  static constexpr int kLookEvery = 31;  // Few models have a multiple of this many layers.

  std::atomic<bool> won_ = false;
  std::atomic<int64_t> losses_ = 0;  // In a row.
};

}  // namespace hone::routing
