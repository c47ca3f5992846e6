#include "client/cpp/tunable/address_space.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <sstream>

// A sanitizer's allocator has these.
extern "C" {
[[gnu::weak]] int __sanitizer_get_ownership(const volatile void* block);          // NOLINT
[[gnu::weak]] size_t __sanitizer_get_allocated_size(const volatile void* block);  // NOLINT
}

namespace hone::internal {
namespace {

// glibc puts a chunk's size just before the block, with flags in its lowest bits.
constexpr uintptr_t kWord = sizeof(uintptr_t);
constexpr uintptr_t kChunkUnit = 2 * kWord;
constexpr uintptr_t kFlags = 7;
constexpr uintptr_t kFollowsUsedChunk = 1;
constexpr uintptr_t kHasOwnPages = 2;

}  // namespace

AddressSpace::AddressSpace() : memory_(open("/proc/self/mem", O_RDONLY | O_CLOEXEC)) {
  auto sample = std::make_unique<std::array<uintptr_t, 2>>();
  asm volatile("" : : "r"(sample.get()) : "memory");  // Or the compiler would drop it.

  std::ifstream lines("/proc/self/maps");
  for (std::string line; std::getline(lines, line);) {
    Mapping& mapping = mappings_.emplace_back();
    char dash = 0;
    std::string other;
    std::istringstream fields(line);
    fields >> std::hex >> mapping.begin >> dash >> mapping.end >> mapping.rights;
    std::getline(fields >> other >> other >> other >> std::ws, mapping.file);
  }

  const uintptr_t start = AddressOf(sample.get());
  knows_blocks_ = BlockAt(start).has_value();
  // A freed block that a thread keeps at hand differs only by a random number in its second word.
  sample.reset();
  sample = std::make_unique<std::array<uintptr_t, 2>>();
  const uintptr_t second = AddressOf(&sample->back());
  sample.reset();
  if (const std::optional<uintptr_t> mark = WordAt(second); mark != 0) mark_of_freed_ = mark;
}

const AddressSpace::Mapping* AddressSpace::MappingAt(uintptr_t address) const {
  const auto found = std::ranges::upper_bound(mappings_, address, {}, &Mapping::end);
  return found != mappings_.end() && found->begin <= address ? &*found : nullptr;
}

bool AddressSpace::Copy(void* to, ByteRange from) const {
  return pread(memory_.get(), to, from.size(), std::bit_cast<off_t>(from.data())) ==
         std::ssize(from);
}

std::optional<ByteRange> AddressSpace::BlockAt(uintptr_t address) const {
  constexpr uintptr_t kFarthest = 64;  // Past an array's count, a base class or an alignment.
  for (uintptr_t back = address % kChunkUnit; back <= kFarthest; back += kChunkUnit) {
    if (const std::optional<size_t> size = SizeOfBlock(address - back); size > back)
      return BytesAt(address - back, size.value_or(0));
  }
  return std::nullopt;
}

std::optional<size_t> AddressSpace::SizeOfBlock(uintptr_t start) const {
  if (__sanitizer_get_ownership != nullptr) {
    const auto* const block = std::bit_cast<const void*>(start);
    if (__sanitizer_get_ownership(block) == 0) return std::nullopt;
    return __sanitizer_get_allocated_size(block);
  }
  std::array<uintptr_t, 4> words{};
  const uintptr_t chunk = start - kChunkUnit;
  const Mapping* const mapping = MappingAt(chunk);
  if (mapping == nullptr || !Copy(words.data(), BytesAt(chunk, sizeof words))) return std::nullopt;
  const auto [offset, header, first, second] = words;
  const size_t size = header & ~kFlags;
  if (size < 2 * kChunkUnit || size % kChunkUnit != 0 || size > mapping->end - chunk)
    return std::nullopt;
  if ((header & kHasOwnPages) != 0) {
    const bool fills_pages = ((chunk - offset) | (chunk + size)) % getpagesize() == 0;
    return fills_pages ? std::optional(size - kChunkUnit) : std::nullopt;
  }
  const uintptr_t next = WordAt(chunk + size + kWord).value_or(0);
  const bool is_used = (next & (kWord | kHasOwnPages | kFollowsUsedChunk)) == kFollowsUsedChunk &&
                       next > kChunkUnit && next < kAddressesEnd && second != mark_of_freed_;
  return is_used ? std::optional(size - kWord) : std::nullopt;
}

std::optional<uintptr_t> AddressSpace::WordAt(uintptr_t address) const {
  uintptr_t word = 0;
  return Copy(&word, BytesAt(address, kWord)) ? std::optional(word) : std::nullopt;
}

}  // namespace hone::internal
