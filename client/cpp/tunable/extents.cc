#include "client/cpp/tunable/extents.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace hone::internal {
namespace {

// Two ints can spell any address, so this asks the kernel, and remembers what it has said.
bool IsAddress(uint64_t word) {
  // A GPU's driver reserves gigabytes below the first, where pairs of small numbers would fall.
  if (word < uint64_t{1} << 40 || word >= uint64_t{1} << 48) return false;
  struct Page {
    uint64_t number;
    bool is_mapped;
  };
  static const int kPageBits = std::countr_zero(static_cast<uint64_t>(getpagesize()));
  thread_local std::array<Page, 128> recent{};
  const uint64_t number = word >> kPageBits;
  Page& page = recent[number % recent.size()];
  if (page.number != number) {
    const int callers_error = errno;
    page = {number, msync(std::bit_cast<void*>(number << kPageBits), 1, MS_ASYNC) == 0};
    errno = callers_error;
  }
  return page.is_mapped;
}

}  // namespace

uint64_t DigestOfNumbers(std::span<const std::byte> object) {
  uint64_t digest = 0;
  for (size_t at = 0; at < object.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &object[at], std::min(sizeof word, object.size() - at));
    Mix(digest, IsAddress(word) ? word % alignof(std::max_align_t) : word);
  }
  return digest;
}

}  // namespace hone::internal
