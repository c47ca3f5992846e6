// The memory that a C++ function could change without being given it.
#pragma once

#include <deque>
#include <map>
#include <memory_resource>

#include "base/status.h"
#include "client/cpp/tunable/address_space.h"
#include "client/cpp/tunable/runtimes.h"
#include "kernels/launch/step.h"

namespace hone::internal {

// What one call adds to the program's variables, and takes away.
struct Surroundings {
  std::vector<ByteRange> roots;
  std::vector<ByteRange> ignored;
  const void* callers_frames = nullptr;  // Below this, the stack is Hone's.
  kernels::Stream stream = nullptr;      // Reads of a GPU's memory wait for it.
};

// The variables of the program and its libraries, and what those point to, on the host and on the
// GPU. It leaves out runtimes, such as CUDA, OpenMP and gRPC, whose state changes with every use.
//
// It has no types, so it takes for a pointer what looks like one. The heap's uninitialised bytes
// are full of stale pointers, which would soon lead into a runtime. So from there it follows freely
// only what the target confirms: a vector's or a string's elements, a node of the same size, or an
// object with virtual functions, as a shared_ptr has. Any other pointer is a guess, and a path may
// have few of those.
class Footprint {
 public:
  explicit Footprint(Surroundings surroundings);

  // kFailedPrecondition if it had to give up.
  const Status& status() const { return status_; }

  // These cover the places that it has found. A run that adds one changes the pointer to it.
  enum class Side { kHost, kGpu };
  void Read(Side side);
  bool HasChanged(Side side);

 private:
  enum class Kind { kVariables, kElements, kBlock, kOnGpu };

  struct Place {
    ByteRange range;
    Kind kind = Kind::kBlock;
    int guesses = 0;
    size_t hash = 0;
  };

  auto PlacesOn(Side side);
  size_t HashOf(const Place& place);
  void Add(const Place& place);
  void Scan(const Place& place);
  size_t Follow(const Place& from, std::span<const uintptr_t> words, bool may_guess);
  std::optional<Place> OutsideHeap(uintptr_t address, const Mapping& mapping);
  std::optional<Owner> OwnerOfObject(ByteRange block);
  void Spend(size_t bytes);

  // Its own data lies apart from the heap, where no stale pointer leads.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::vector<uintptr_t> buffer_;
  std::pmr::map<std::pair<const void*, size_t>, Place> places_{&memory_};
  std::pmr::deque<Place> unscanned_{&memory_};

  AddressSpace space_;
  Surroundings surroundings_;
  const uintptr_t gpu_context_;
  size_t spent_ = 0;
  Status status_;
};

}  // namespace hone::internal
