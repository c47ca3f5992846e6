// This process's memory, as one who has no types for it sees it.
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <memory_resource>
#include <string>
#include <vector>

#include "base/loaded_code.h"
#include "base/unique_fd.h"

namespace hone::internal {

inline constexpr uintptr_t kWord = sizeof(uintptr_t);

struct Mapping {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  std::string rights;  // Such as "rw-p". A GPU's memory is listed without any.
  std::string file;
};

// Those of when it was made.
class Mappings {
 public:
  Mappings();
  const Mapping* At(uintptr_t address) const;
  const std::vector<Mapping>& all() const { return all_; }

 private:
  std::vector<Mapping> all_;  // In the order of their addresses.
};

class AddressSpace {
 public:
  static constexpr size_t kPageBytes = 4096;

  // It keeps the pages that it has read in `memory`, which must outlive it.
  explicit AddressSpace(std::pmr::monotonic_buffer_resource& memory);

  const std::vector<Mapping>& mappings() const { return mappings_.all(); }
  const Mapping* MappingAt(uintptr_t address) const { return mappings_.At(address); }

  // It is no fault to read what another thread has freed, or what a sanitizer guards. A small
  // range may be as it was at any time since Forget.
  bool Copy(void* to, ByteRange from);
  uintptr_t WordAt(uintptr_t address);  // Zero if it cannot be read.
  void Forget();

 private:
  static constexpr size_t kKeptPages = 8192;
  using Page = std::array<std::byte, kPageBytes>;

  bool ReadAfresh(void* to, uintptr_t from, size_t bytes) const;

  const UniqueFd memory_;
  const Mappings mappings_;
  std::pmr::vector<uintptr_t> page_addresses_;  // A page has one place, by its address.
  Page* const pages_;
};

inline uintptr_t AddressOf(const void* pointer) { return std::bit_cast<uintptr_t>(pointer); }

inline uintptr_t BeginOf(ByteRange range) { return AddressOf(range.data()); }
inline uintptr_t EndOf(ByteRange range) { return BeginOf(range) + range.size(); }

inline ByteRange BytesAt(uintptr_t address, size_t count) {
  return {std::bit_cast<const std::byte*>(address), count};
}

template <typename T>
ByteRange BytesOfObject(const T& object) {
  return std::as_bytes(std::span(std::addressof(object), 1));
}

}  // namespace hone::internal
