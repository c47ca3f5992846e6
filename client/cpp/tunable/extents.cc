#include "client/cpp/tunable/extents.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/loaded_code.h"

namespace hone::internal {
namespace {

// A number stays. An address in the program or a library, such as a function's, becomes its offset
// there, and any other its alignment.
uint64_t WithoutAddress(uint64_t word) {
  // A GPU's driver reserves gigabytes below the first, where pairs of small numbers would fall.
  if (word < uint64_t{1} << 40 || word >= kAddressesEnd) return word;
  // Two ints can spell any address, so this asks the kernel, and remembers what it has said.
  struct Page {
    uint64_t number;
    uint64_t first_of_code;
    bool is_mapped;
  };
  static const int kPageBits = std::countr_zero(static_cast<uint64_t>(getpagesize()));
  thread_local std::array<Page, 128> recent{};
  const uint64_t number = word >> kPageBits;
  Page& page = recent[number % recent.size()];
  if (page.number != number) {
    const int callers_error = errno;
    page = {number, BaseOfCodeAt(std::bit_cast<void*>(word)) >> kPageBits,
            msync(std::bit_cast<void*>(number << kPageBits), 1, MS_ASYNC) == 0};
    errno = callers_error;
  }
  if (page.is_mapped && page.first_of_code == 0) return word % alignof(std::max_align_t);
  return word - (page.first_of_code << kPageBits);
}

// It does not fault, whatever the address.
bool Copy(uintptr_t address, std::span<std::byte> copy) {
  const iovec to{copy.data(), copy.size()};
  const iovec from{std::bit_cast<void*>(address), copy.size()};
  const int callers_error = errno;
  const bool is_whole = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == std::ssize(copy);
  errno = callers_error;
  return is_whole;
}

}  // namespace

uint64_t DigestOfBytes(std::span<const std::byte> object) {
  uint64_t digest = 0;
  for (size_t at = 0; at < object.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &object[at], std::min(sizeof word, object.size() - at));
    Mix(digest, WithoutAddress(word));
  }
  return digest;
}

uint64_t DigestIfShort(Row guessed) {
  if (guessed.bytes == 0 || guessed.bytes > kLongestShape) return 0;
  std::array<std::byte, kLongestShape> copy{};
  return Copy(guessed.address, std::span(copy).first(guessed.bytes)) ? DigestOfBytes(copy) : 0;
}

// Such a string begins with the address of its characters, their count and its capacity.
uint64_t DigestOfTextsIn(std::span<const std::byte> object) {
  constexpr size_t kLongestInside = 15;
  uint64_t digest = 0;
  std::array<uintptr_t, 3> words{};
  for (size_t at = 0; at + sizeof words <= object.size(); at += sizeof(uintptr_t)) {
    std::memcpy(words.data(), &object[at], sizeof words);
    const auto [address, length, capacity] = words;
    if (length > kLongestShape || capacity <= std::max(kLongestInside, length - 1) ||
        capacity >= kLeastAddress || address < kLeastAddress)
      continue;
    std::array<std::byte, kLongestShape + sizeof(uint64_t)> copy{};
    const std::span text = std::span(copy).first(length + 1);
    if (Copy(address, text) && std::ranges::find(text, std::byte{0}) == text.end() - 1)
      Mix(digest, DigestOfBytes(copy));
  }
  return digest;
}

bool IsOnHost(const void* address) {
  std::array<std::byte, 1> first{};
  return address != nullptr && Copy(std::bit_cast<uintptr_t>(address), first);
}

}  // namespace hone::internal
