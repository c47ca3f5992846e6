// Follows pointers without knowing any types, as a conservative garbage collector does.
#pragma once

#include <deque>
#include <map>
#include <ranges>
#include <set>

#include "client/cpp/tunable/heap.h"
#include "client/cpp/tunable/threads.h"

namespace hone::internal {

// What searches of the process's memory share.
struct Survey {
  static constexpr size_t kBufferBytes = 1 << 20;
  static constexpr size_t kOwnBytes = size_t{128} << 20;  // malloc maps fresh pages for so many.

  // Takes at most kBufferBytes, and pads them with zeros. The words last until the next read.
  // There are none if the memory is gone.
  std::span<const uintptr_t> Read(ByteRange range);

  const Threads& threads;
  const std::vector<ByteRange> libraries = DataOfLoadedCode();
  std::pmr::monotonic_buffer_resource own{kOwnBytes};  // Apart from the heap, which is watched.
  std::pmr::vector<uintptr_t> buffer{kBufferBytes / kWord, &own};
  AddressSpace space{own};
  Heap heap{space, own};
};

struct Place {
  enum class Kind { kVariables, kElements, kBlock };

  ByteRange range;
  Kind kind = Kind::kVariables;
  bool is_confirmed = true;  // Every pointer of a path to it is.
  ByteRange whole = range;   // Before what is ignored was cut out.
  size_t hash = 0;
};

// The places that some roots lead to, apart from the runtimes' objects and stacks.
//
// Any word that could be a pointer counts as one, though uninitialised bytes are full of stale
// ones. A pointer is confirmed if it is in a variable, or leads to a vector's or a string's
// elements, to a node of the same size, or to an object with virtual functions.
class Reachable {
 public:
  struct Search {
    std::vector<ByteRange> roots;
    std::vector<ByteRange> ignored;
    const void* callers_frames = nullptr;  // It leaves out the stack below this.
    bool takes_guesses = true;
  };

  // `survey` must outlive it.
  Reachable(Survey& survey, Search search);

  // False if they are too many or too large.
  bool is_complete() const { return spent_ <= kMostBytes; }

  auto places() { return places_ | std::views::values; }
  bool HasPlaceIn(ByteRange range) const;  // One that starts there.

 private:
  // Reading this much takes about a tenth of a second, and each candidate costs three readings.
  static constexpr size_t kMostBytes = size_t{256} << 20;

  void Add(const Place& place);
  void Scan(const Place& place);
  size_t Follow(const Place& from, std::span<const uintptr_t> words);
  void AddFrames(uintptr_t address, const Mapping& stack, bool is_confirmed);
  void AddBarePages(uintptr_t address, bool is_confirmed);
  bool IsBare(uintptr_t page, const Mapping& mapping);
  std::optional<Owner> OwnerOfStack(const Mapping& mapping);
  std::optional<Owner> OwnerOfObject(ByteRange block);

  Survey& survey_;
  Search search_;
  std::pmr::map<std::pair<const void*, size_t>, Place> places_{&survey_.own};
  std::pmr::set<uintptr_t> paged_{&survey_.own};
  std::pmr::deque<Place> unscanned_{&survey_.own};  // The confirmed ones first.
  std::pmr::map<const Mapping*, std::optional<Owner>> stacks_{&survey_.own};
  size_t spent_ = 0;
};

}  // namespace hone::internal
