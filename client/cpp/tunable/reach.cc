#include "client/cpp/tunable/reach.h"

#include <cstring>

#include "client/cpp/tunable/address_space.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {

bool ShareAnAddress(std::span<const std::byte> one, std::span<const std::byte> other) {
  const Mappings mappings;
  for (size_t at = 0; at + sizeof(uintptr_t) <= one.size(); at += sizeof(uintptr_t)) {
    uintptr_t word = 0;
    std::memcpy(&word, &one[at], sizeof word);
    if (word >= kAddressesEnd || std::memcmp(&word, &other[at], sizeof word) != 0) continue;
    const Mapping* const mapping = mappings.At(word);
    if (mapping == nullptr) continue;
    if (mapping->rights.starts_with("rw")) return true;
    // A GPU's driver also reserves gigabytes, at addresses that two small numbers can spell.
    if (mapping->rights == "---p" && kernels::GpuAllocationAt(std::bit_cast<const void*>(word)))
      return true;
  }
  return false;
}

}  // namespace hone::internal
