#include "client/cpp/tunable/address_space.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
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

Mappings::Mappings() {
  std::ifstream lines("/proc/self/maps");
  for (std::string line; std::getline(lines, line);) {
    Mapping& mapping = all_.emplace_back();
    char dash = 0;
    std::string other;
    std::istringstream fields(line);
    fields >> std::hex >> mapping.begin >> dash >> mapping.end >> mapping.rights;
    std::getline(fields >> other >> other >> other >> std::ws, mapping.file);
  }
}

const Mapping* Mappings::At(uintptr_t address) const {
  const auto found = std::ranges::upper_bound(all_, address, {}, &Mapping::end);
  return found != all_.end() && found->begin <= address ? &*found : nullptr;
}

AddressSpace::AddressSpace(std::pmr::monotonic_buffer_resource& memory)
    : memory_(open("/proc/self/mem", O_RDONLY | O_CLOEXEC)),
      page_addresses_(kKeptPages, &memory),
      pages_(std::pmr::polymorphic_allocator<Page>(&memory).allocate(kKeptPages)) {
  auto sample = std::make_unique<std::array<uintptr_t, 2>>();
  asm volatile("" : : "r"(sample.get()) : "memory");  // Or the compiler would drop it.
  const uintptr_t start = AddressOf(sample.get());
  if (mappings_.At(start + kPageBytes) == nullptr) mappings_ = Mappings();  // The heap has grown.
  knows_blocks_ = BlockAt(start).has_value();
  // A freed block that a thread keeps at hand differs only by a random number in its second word.
  sample.reset();
  Forget();
  if (const std::optional<uintptr_t> mark = WordAt(start + kWord); mark != 0) mark_of_freed_ = mark;
}

bool AddressSpace::Copy(void* to, ByteRange from) {
  const uintptr_t offset = AddressOf(from.data()) % kPageBytes;
  const uintptr_t page = AddressOf(from.data()) - offset;
  if (offset + from.size() > kPageBytes) return ReadAfresh(to, page + offset, from.size());
  const size_t place = page / kPageBytes % kKeptPages;
  if (page_addresses_[place] != page)
    page_addresses_[place] = ReadAfresh(&pages_[place], page, kPageBytes) ? page : 0;
  if (page_addresses_[place] == 0) return false;
  std::memcpy(to, &pages_[place][offset], from.size());
  return true;
}

void AddressSpace::Forget() { std::ranges::fill(page_addresses_, 0); }

bool AddressSpace::ReadAfresh(void* to, uintptr_t from, size_t bytes) const {
  return pread(memory_.get(), to, bytes, static_cast<off_t>(from)) == static_cast<ssize_t>(bytes);
}

std::optional<ByteRange> AddressSpace::BlockAt(uintptr_t address) {
  constexpr uintptr_t kFarthest = 64;  // Past an array's count, a base class or an alignment.
  for (uintptr_t back = address % kChunkUnit; back <= kFarthest; back += kChunkUnit) {
    if (const std::optional<size_t> size = SizeOfBlock(address - back); size > back)
      return BytesAt(address - back, size.value_or(0));
  }
  return std::nullopt;
}

std::optional<size_t> AddressSpace::SizeOfBlock(uintptr_t start) {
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
  const bool is_used = (WordAt(chunk + size + kWord).value_or(0) & kFollowsUsedChunk) != 0 &&
                       second != mark_of_freed_;
  return is_used && BeginsChunks(chunk + size, *mapping) ? std::optional(size - kWord)
                                                         : std::nullopt;
}

// Any data may look like one chunk, but hardly like several in a row.
bool AddressSpace::BeginsChunks(uintptr_t chunk, const Mapping& heap) {
  constexpr int kInARow = 4;
  constexpr uintptr_t kMostGrowth = 1 << 20;  // Since the mappings were read.
  for (int i = 0; i < kInARow && chunk < heap.end; ++i) {
    const uintptr_t header = WordAt(chunk + kWord).value_or(0);
    const uintptr_t size = header & ~kFlags;
    if (header == 0) return i > 0 && chunk % kPageBytes == 0;  // The heap has shrunk to there.
    if (size == 0 || (header & (kWord | kHasOwnPages)) != 0 ||
        size > heap.end + kMostGrowth - chunk)
      return false;
    chunk += size;
  }
  return true;
}

std::optional<uintptr_t> AddressSpace::WordAt(uintptr_t address) {
  uintptr_t word = 0;
  return Copy(&word, BytesAt(address, kWord)) ? std::optional(word) : std::nullopt;
}

}  // namespace hone::internal
