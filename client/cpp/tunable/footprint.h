// The memory that a C++ function could change without being given it.
#pragma once

#include "base/status.h"
#include "client/cpp/tunable/reachable.h"

namespace hone::internal {

// What one call adds to the program's variables, and takes away.
struct Surroundings {
  std::vector<ByteRange> roots;
  std::vector<ByteRange> ignored;
  std::vector<ByteRange> owners;         // A run may change these, and what they alone own.
  const void* callers_frames = nullptr;  // Below this, the stack is Hone's.
};

// Says that a function must be declared, since Hone cannot watch `what`.
Status CannotWatch(std::string_view what);

// The variables of the program and its libraries, and all that those point to. It leaves out the
// variables of runtimes, such as OpenMP and gRPC, whose state changes with every use.
//
// A stale pointer may make it see a change that is none of the program's. It errs only that way.
class Footprint {
 public:
  enum class Roots { kAll, kOtherThreadsVariables };

  // `threads` must outlive it. No other thread may change that memory meanwhile.
  Footprint(Surroundings surroundings, const Threads& threads, Roots roots);

  // kFailedPrecondition if it had to give up.
  Status status() const;

  // These cover the places that it has found. A run that adds one changes the pointer to it.
  void Read();
  bool HasChanged();

 private:
  size_t HashOf(const Place& place);

  const Surroundings around_;  // What the survey has found in use must stay so.
  Survey survey_;
  Reachable reachable_;
  Reachable owned_;
};

}  // namespace hone::internal
