#include "base/loaded_code.h"

#include <link.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/fork_safe_mutex.h"
#include "base/hash.h"

namespace hone {
namespace {

using Segment = ElfW(Phdr);
using Object = dl_phdr_info;

std::span<const Segment> SegmentsOf(const Object& object) {
  return {object.dlpi_phdr, object.dlpi_phnum};
}

std::string_view BytesOf(const Object& object, const Segment& segment) {
  return {std::bit_cast<const char*>(object.dlpi_addr + segment.p_vaddr), segment.p_filesz};
}

// The linker's hash of the object is among its notes. Where it has made none, the code is read.
std::string Read(const Object& object) {
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kBuildId = "\3\0\0\0GNU\0"sv;  // The note's type and owner.
  for (const Segment& segment : SegmentsOf(object)) {
    if (segment.p_type == PT_NOTE && BytesOf(object, segment).find(kBuildId) != std::string::npos)
      return Hash(BytesOf(object, segment));
  }
  std::string identity;
  for (const Segment& segment : SegmentsOf(object)) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R)
      identity += std::to_string(Hash64(BytesOf(object, segment)));
  }
  return identity;
}

// Until a library is unloaded, an address stands for one object.
const std::string& IdentityOf(const Object& object) {
  thread_local std::map<const void*, std::string> known;
  thread_local uint64_t unloads = 0;
  if (std::exchange(unloads, object.dlpi_subs) != object.dlpi_subs) known.clear();
  std::string& identity = known[object.dlpi_phdr];
  if (identity.empty()) identity = Read(object);
  return identity;
}

void ForEachObject(std::function<void(const Object&)> visit) {
  // The loader holds a lock meanwhile, which a child forked just then would wait for in vain.
  static auto* const kLoader = new ForkSafeMutex;
  const std::lock_guard lock(*kLoader);
  dl_iterate_phdr(
      [](Object* object, size_t, void* visitor) {
        (*static_cast<decltype(&visit)>(visitor))(*object);
        return 0;
      },
      &visit);
}

bool Holds(const Object& object, const void* address) {
  return std::ranges::any_of(SegmentsOf(object), [&](const Segment& segment) {
    return segment.p_type == PT_LOAD &&
           std::bit_cast<uintptr_t>(address) - object.dlpi_addr - segment.p_vaddr < segment.p_memsz;
  });
}

// The loader writes a library function's address there at its first call.
ByteRange JumpTableOf(const Object& object) {
  constexpr size_t kReservedSlots = 3;
  uintptr_t address = 0;
  size_t slots = 0;
  for (const Segment& segment : SegmentsOf(object)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = std::bit_cast<const ElfW(Dyn)*>(object.dlpi_addr + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_PLTGOT) address = entry->d_un.d_ptr;
      if (entry->d_tag == DT_PLTRELSZ)
        slots = kReservedSlots + (entry->d_un.d_val / sizeof(ElfW(Rela)));
    }
  }
  return {std::bit_cast<const std::byte*>(address), slots * sizeof(void*)};
}

}  // namespace

std::string CodeIdentity(const void* address) {
  std::string identity;
  ForEachObject([&](const Object& object) {
    if (Holds(object, address)) identity = IdentityOf(object);
  });
  return identity;
}

std::string CodeIdentity() {
  std::set<std::string> identities;  // Libraries may be loaded in any order.
  ForEachObject([&](const Object& object) { identities.insert(IdentityOf(object)); });
  Hasher hasher;
  for (const std::string& identity : identities) hasher.Add(identity);
  return hasher.Finish();
}

std::vector<ByteRange> VariablesOf(bool (*is_wanted)(std::string_view path)) {
  std::vector<ByteRange> ranges;
  std::vector<ByteRange> jump_tables;
  ForEachObject([&](const Object& object) {
    if (!is_wanted(object.dlpi_name)) return;
    jump_tables.push_back(JumpTableOf(object));
    for (const Segment& segment : SegmentsOf(object)) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
        ranges.emplace_back(std::bit_cast<const std::byte*>(object.dlpi_addr + segment.p_vaddr),
                            segment.p_memsz);
      if (segment.p_type == PT_TLS && object.dlpi_tls_data != nullptr)
        ranges.emplace_back(static_cast<const std::byte*>(object.dlpi_tls_data), segment.p_memsz);
    }
  });
  return Without(ranges, jump_tables);
}

std::vector<ByteRange> Without(std::vector<ByteRange> ranges, const std::vector<ByteRange>& holes) {
  for (const ByteRange hole : holes) {
    for (const ByteRange range : std::exchange(ranges, {})) {
      const std::byte* const end = range.data() + range.size();
      const auto within = [&](const std::byte* at) {
        return std::clamp(at, range.data(), end, std::less());
      };
      if (const std::byte* const cut = within(hole.data()); cut != range.data())
        ranges.emplace_back(range.data(), cut);
      if (const std::byte* const cut = within(hole.data() + hole.size()); cut != end)
        ranges.emplace_back(cut, end);
    }
  }
  return ranges;
}

}  // namespace hone
