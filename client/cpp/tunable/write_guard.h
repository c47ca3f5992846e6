// Notices a write to a variable, also one that leaves its value as it was.
#pragma once

#include <atomic>

#include "client/cpp/tunable/address_space.h"

namespace hone::internal {

// While it is raised, the variables' pages are read-only. That is for a fork alone, whose handler
// of faults calls Lets. A page stays open after its first write.
class WriteGuard {
 public:
  explicit WriteGuard(std::vector<ByteRange> variables) : variables_(std::move(variables)) {}

  void Raise();
  void Lower();

  // Whether the raised guard has caused this fault, so that the write may be tried again.
  static bool Lets(const void* address);

  bool has_caught() const { return has_caught_; }

  // Something else in one of the pages was written, such as the loader's table of functions.
  bool may_have_missed() const { return may_have_missed_; }

 private:
  const std::vector<ByteRange> variables_;
  std::atomic<bool> has_caught_ = false;
  std::atomic<bool> may_have_missed_ = false;
};

}  // namespace hone::internal
