#include "client/cpp/tunable/reach.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <set>
#include <string>

#include "base/loaded_code.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {

bool ShareAnAddress(std::span<const std::byte> one, std::span<const std::byte> other) {
  std::set<uintptr_t> shared;
  for (size_t at = 0; at + sizeof(uintptr_t) <= one.size(); at += sizeof(uintptr_t)) {
    uintptr_t word = 0;
    std::memcpy(&word, &one[at], sizeof word);
    if (word < kAddressesEnd && std::memcmp(&word, &other[at], sizeof word) == 0)
      shared.insert(word);
  }
  // A GPU's memory is listed as ranges without access. So are the gigabytes that its driver has
  // only reserved, at addresses that two small numbers can spell.
  const auto is_on_gpu = [](uintptr_t word) {
    return kernels::IsGpuMemory(std::bit_cast<const void*>(word));
  };
  std::ifstream mappings("/proc/self/maps");
  uintptr_t begin = 0;
  uintptr_t end = 0;
  char dash = 0;
  for (std::string rest; std::getline(mappings >> std::hex >> begin >> dash >> end, rest);) {
    const std::ranges::subrange within(shared.lower_bound(begin), shared.lower_bound(end));
    if (rest.starts_with(" rw") && !within.empty()) return true;
    if (rest.starts_with(" --") && std::ranges::any_of(within, is_on_gpu)) return true;
  }
  return false;
}

}  // namespace hone::internal
