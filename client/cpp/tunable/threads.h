// The process's threads, told apart by whose they are.
#pragma once

#include <sys/types.h>

#include <map>

#include "client/cpp/tunable/address_space.h"
#include "client/cpp/tunable/runtimes.h"

namespace hone::internal {

// Those of when it was made. A fork that inherits it still knows them, though they do not run
// there.
class Threads {
 public:
  Threads();

  // Returns whether there were any.
  bool AddNewOnes();

  // Whether there are new ones. Those that are just ending do not count.
  bool StayGrown() const;

  // What pthread_self gives the thread whose stack this is. The main thread's lies elsewhere.
  static std::optional<uintptr_t> RecordIn(const Mapping& mapping, AddressSpace& space);

  // Whose stack it is, if it is one. That of a thread which has ended is the runtime's.
  std::optional<Owner> OwnerOfStack(const Mapping& mapping, AddressSpace& space) const;

 private:
  std::map<pid_t, Owner> owners_;
};

}  // namespace hone::internal
