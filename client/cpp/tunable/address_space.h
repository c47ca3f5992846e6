// This process's memory, as one who has no types for it sees it.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/loaded_code.h"
#include "base/unique_fd.h"

namespace hone::internal {

// Its mappings are those of when it was made.
class AddressSpace {
 public:
  struct Mapping {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    std::string rights;  // Such as "rw-p". A GPU's memory is listed without any.
    std::string file;
  };

  AddressSpace();

  const Mapping* MappingAt(uintptr_t address) const;

  // It is no fault to read what another thread has freed, or what a sanitizer guards.
  bool Copy(void* to, ByteRange from) const;

  // What malloc seems to have given out, if that begins at the address or shortly before it.
  std::optional<ByteRange> BlockAt(uintptr_t address) const;

  // False if the program has an allocator whose blocks BlockAt does not find.
  bool knows_blocks() const { return knows_blocks_; }

 private:
  std::optional<size_t> SizeOfBlock(uintptr_t start) const;
  std::optional<uintptr_t> WordAt(uintptr_t address) const;

  const UniqueFd memory_;
  std::vector<Mapping> mappings_;  // In the order of their addresses.
  std::optional<uintptr_t> mark_of_freed_;
  bool knows_blocks_ = false;
};

inline uintptr_t AddressOf(const void* pointer) { return std::bit_cast<uintptr_t>(pointer); }

inline ByteRange BytesAt(uintptr_t address, size_t count) {
  return {std::bit_cast<const std::byte*>(address), count};
}

template <typename T>
ByteRange BytesOfObject(const T& object) {
  return std::as_bytes(std::span(std::addressof(object), 1));
}

}  // namespace hone::internal
