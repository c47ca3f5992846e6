// The process's other threads, told apart by whose they are.
#pragma once

#include <sys/types.h>

#include <map>

#include "client/cpp/tunable/address_space.h"
#include "client/cpp/tunable/runtimes.h"

namespace hone::internal {

// Those of when it was made. Nothing else here allocates.
class Threads {
 public:
  Threads();

  // Of that owner's threads but this one, in nanoseconds. It changes whenever one of them runs.
  int64_t TimeOf(Owner owner) const;

  // Whether the program has one that it had not then. Those that are just ending do not count.
  bool HaveGrown() const;

  // Gives the runtimes' threads a moment to finish what they are doing.
  void AwaitRest() const;

  // What pthread_self gives the thread whose stack this is. The main thread's lies elsewhere.
  static std::optional<uintptr_t> RecordIn(const Mapping& mapping, AddressSpace& space);

  // Whose stack it is, if it is one. That of a thread which has ended is the runtime's.
  std::optional<Owner> OwnerOfStack(const Mapping& mapping, AddressSpace& space) const;

 private:
  std::map<pid_t, Owner> owners_;
};

}  // namespace hone::internal
