#include "client/cpp/reach.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

namespace hone::internal {

// A GPU's memory is listed too, as addresses that the host has no access to.
bool ShareAnAddress(std::span<const std::byte> one, std::span<const std::byte> other) {
  std::vector<uintptr_t> shared;
  for (size_t at = 0; at + sizeof(uintptr_t) <= one.size(); at += sizeof(uintptr_t)) {
    if (std::memcmp(&one[at], &other[at], sizeof(uintptr_t)) == 0)
      std::memcpy(&shared.emplace_back(), &one[at], sizeof(uintptr_t));
  }
  std::ifstream mappings("/proc/self/maps");
  uintptr_t begin = 0;
  uintptr_t end = 0;
  char dash = 0;
  for (std::string rest; std::getline(mappings >> std::hex >> begin >> dash >> end, rest);) {
    if (!rest.starts_with(" r-") &&
        std::ranges::any_of(shared, [&](uintptr_t word) { return begin <= word && word < end; }))
      return true;
  }
  return false;
}

}  // namespace hone::internal
