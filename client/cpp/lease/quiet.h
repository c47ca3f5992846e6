#pragma once

#include <atomic>

namespace hone::internal {

// While one lives, the process's leases put their heartbeats off for as long as they safely can, so
// that its connections do not stir.
class Quiet {
 public:
  Quiet() { ++count_; }
  ~Quiet() { --count_; }
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;

  static bool IsWanted() { return count_ > 0; }

 private:
  inline static std::atomic<int> count_ = 0;
};

}  // namespace hone::internal
