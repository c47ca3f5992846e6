#include "client/cpp/tunable/address_space.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

namespace hone::internal {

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
      pages_(std::pmr::polymorphic_allocator<Page>(&memory).allocate(kKeptPages)) {}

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

uintptr_t AddressSpace::WordAt(uintptr_t address) {
  uintptr_t word = 0;
  return Copy(&word, BytesAt(address, sizeof word)) ? word : 0;
}

}  // namespace hone::internal
