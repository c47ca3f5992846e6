// Tells what malloc has given out, from glibc's own records.
#pragma once

#include <map>
#include <memory_resource>
#include <optional>

#include "client/cpp/tunable/address_space.h"

namespace hone::internal {

// It reads this thread's region at once, so that later allocations do not count. It reads another
// when it is first asked about that.
class Heap {
 public:
  // Both must outlive it.
  Heap(AddressSpace& space, std::pmr::memory_resource& memory);

  // The block that holds the address. It is empty where the memory is free or Abseil's, and there
  // is none where the memory is not an allocator's.
  std::optional<ByteRange> BlockAt(uintptr_t address, const Mapping& mapping);

  // False if the program has another allocator, or if a region was too large or made no sense.
  bool is_legible() const { return is_legible_ && bytes_read_ < kMostRead; }

 private:
  static constexpr size_t kMostRead = size_t{1} << 30;
  using Blocks = std::pmr::vector<ByteRange>;  // In the order of their addresses.

  std::optional<ByteRange> ArenaAt(uintptr_t address, const Mapping& mapping);
  void ReadArena(ByteRange arena, Blocks& blocks);
  bool ReadChunks(uintptr_t chunk, uintptr_t end, Blocks& blocks);
  bool IsAbseils(uintptr_t start);
  void ReadMappedBlocks(const Mapping& mapping, Blocks& blocks);

  AddressSpace& space_;
  std::pmr::map<uintptr_t, Blocks> regions_;
  std::optional<uintptr_t> mark_of_freed_;
  size_t bytes_read_ = 0;
  bool is_legible_ = true;
};

}  // namespace hone::internal
