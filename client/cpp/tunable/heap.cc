#include "client/cpp/tunable/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/loaded_code.h"

// AddressSanitizer has its own allocator, and tells of its blocks.
extern "C" [[gnu::weak]] const char* __asan_locate_address(  // NOLINT
    void* address, char* name, size_t name_size, void** start, size_t* size);
extern "C" [[gnu::weak]] int __sanitizer_get_ownership(const volatile void* block);  // NOLINT

namespace hone::internal {
namespace {

// Two words precede a block. The second is its chunk's size, with flags in the lowest bits.
constexpr uintptr_t kHeader = 2 * kWord;
constexpr uintptr_t kFlags = 7;
constexpr uintptr_t kFollowsUsedChunk = 1;
constexpr uintptr_t kHasOwnPages = 2;

// The size of the first block, in which malloc lists the freed ones that it keeps at hand.
constexpr size_t kThreadsCache = 648;

// Other threads than the first get regions of this size and alignment.
constexpr uintptr_t kThreadsRegion = uintptr_t{64} << 20;
constexpr uintptr_t kPage = AddressSpace::kPageBytes;
constexpr uintptr_t kAbseilsRegion = 16 * kPage;
constexpr uintptr_t kSanitizersRegion = uintptr_t{1} << 42;

std::optional<ByteRange> SanitizersBlockAt(uintptr_t address) {
  if (__asan_locate_address == nullptr) return std::nullopt;
  // It would go through a list of all globals.
  if (BaseOfCodeAt(std::bit_cast<void*>(address)) != 0) return ByteRange();
  void* start = nullptr;
  size_t size = 0;
  const std::string_view kind =
      __asan_locate_address(std::bit_cast<void*>(address), nullptr, 0, &start, &size);
  // It knows as little of its own free pages as of the program's mappings.
  static const uintptr_t kHeap = AddressOf(std::make_unique<int>().get()) / kSanitizersRegion;
  if (kind == "stack" || (kind == "heap-invalid" && address / kSanitizersRegion != kHeap))
    return std::nullopt;
  return BytesAt(AddressOf(start), __sanitizer_get_ownership(start) != 0 ? size : 0);
}

}  // namespace

Heap::Heap(AddressSpace& space, std::pmr::memory_resource& memory)
    : space_(space), regions_(&memory) {
  if (__asan_locate_address != nullptr) return;
  // A freed block that a thread keeps at hand differs only by a random number in its second word.
  // The first may find no room there, but the second has just made some.
  uintptr_t start = 0;
  size_t usable = 0;
  for (int i = 0; i < 2; ++i) {
    const auto sample = std::make_unique<std::array<uintptr_t, 2>>();
    asm volatile("" : : "r"(sample.get()) : "memory");  // Or the compiler would drop it.
    start = AddressOf(sample.get());
    usable = malloc_usable_size(sample.get());
  }
  is_legible_ = (space_.WordAt(start - kWord) & ~kFlags) == usable + kWord;
  if (const uintptr_t mark = space_.WordAt(start + kWord); mark != 0) mark_of_freed_ = mark;
  if (const Mapping* const ours = space_.MappingAt(start); ours != nullptr && is_legible_)
    BlockAt(start, *ours);
}

std::optional<ByteRange> Heap::BlockAt(uintptr_t address, const Mapping& mapping) {
  if (const std::optional<ByteRange> block = SanitizersBlockAt(address)) return block;
  const std::optional<ByteRange> arena = ArenaAt(address, mapping);
  const auto [known, is_new] = regions_.try_emplace(arena ? BeginOf(*arena) : mapping.begin);
  Blocks& blocks = known->second;
  if (is_new && arena) ReadArena(*arena, blocks);
  if (is_new && mapping.file == "[heap]" && !blocks.empty() && blocks[0].size() == kThreadsCache)
    blocks.erase(blocks.begin());
  if (is_new && !arena && mapping.file.empty()) ReadMappedBlocks(mapping, blocks);
  const auto next = std::ranges::upper_bound(blocks, address, {}, EndOf);
  if (next == blocks.end() || address < BeginOf(*next))
    return arena ? std::optional(ByteRange()) : std::nullopt;
  return !arena && IsAbseils(BeginOf(*next)) ? ByteRange() : *next;
}

std::optional<ByteRange> Heap::ArenaAt(uintptr_t address, const Mapping& mapping) {
  if (mapping.file == "[heap]") {
    uintptr_t begin = mapping.begin;
    while (const Mapping* const before = space_.MappingAt(begin - 1)) {
      if (before->file != mapping.file) break;
      begin = before->begin;
    }
    return BytesAt(begin, AddressOf(sbrk(0)) - begin);
  }
  const uintptr_t begin = address & -kThreadsRegion;
  std::array<uintptr_t, 4> words{};
  if (begin < mapping.begin || !space_.Copy(words.data(), BytesAt(begin, sizeof words)))
    return std::nullopt;
  const auto [arena, previous, size, writable] = words;
  const bool is_one = arena > kThreadsRegion && arena % kThreadsRegion < kPage &&
                      previous % kThreadsRegion == 0 && size % kPage == 0 && size <= writable &&
                      address - begin < writable && writable <= kThreadsRegion;
  return is_one ? std::optional(BytesAt(begin, size)) : std::nullopt;
}

// The chunks begin after malloc's own records, whose size depends on its version.
void Heap::ReadArena(ByteRange arena, Blocks& blocks) {
  space_.Forget();
  for (uintptr_t chunk = BeginOf(arena); chunk < BeginOf(arena) + kPage; chunk += kHeader) {
    if (ReadChunks(chunk, EndOf(arena), blocks)) return;
  }
  is_legible_ = false;
}

// True if chunks fill all of that. The last one is free.
bool Heap::ReadChunks(uintptr_t chunk, uintptr_t end, Blocks& blocks) {
  blocks.clear();
  for (;;) {
    const uintptr_t size = space_.WordAt(chunk + kWord) & ~kFlags;
    if (size < 2 * kHeader || size % kHeader != 0 || size > end - chunk) return false;
    if (bytes_read_ >= kMostRead) return false;
    if (end - chunk - size <= 2 * kHeader) return true;
    const uintptr_t start = chunk + kHeader;
    chunk += size;
    bytes_read_ += std::min(size, kPage);
    if ((space_.WordAt(chunk + kWord) & kFollowsUsedChunk) != 0 &&
        space_.WordAt(start + kWord) != mark_of_freed_)
      blocks.push_back(BytesAt(start, size - kWord));
  }
}

// Abseil maps regions for gRPC's waiting threads, and signs each piece with its address.
bool Heap::IsAbseils(uintptr_t start) {
  constexpr uintptr_t kSignature = 0x4c833e95;
  const uintptr_t signature = space_.WordAt(start + kWord) ^ start;
  return signature == kSignature || signature == ~kSignature;
}

// A large block has its own pages, and the kernel may list those with their neighbours.
void Heap::ReadMappedBlocks(const Mapping& mapping, Blocks& blocks) {
  for (uintptr_t page = mapping.begin; page < mapping.end && bytes_read_ < kMostRead;) {
    const uintptr_t size = space_.WordAt(page + kWord) - kHasOwnPages;
    const bool is_block =
        size != 0 && size % kPage == 0 && size <= mapping.end - page && space_.WordAt(page) == 0;
    if (is_block) {
      page = EndOf(blocks.emplace_back(BytesAt(page + kHeader, size - kHeader)));
    } else if (IsAbseils(page)) {
      page = EndOf(blocks.emplace_back(BytesAt(page, kAbseilsRegion)));
    } else {
      page += kPage;
    }
    bytes_read_ += kPage;
  }
}

}  // namespace hone::internal
