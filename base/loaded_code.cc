#include "base/loaded_code.h"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/fork_safe_mutex.h"
#include "base/hash.h"

// Takes a module's number, and an offset among its thread_local variables.
extern "C" void* __tls_get_addr(const void* place);  // NOLINT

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

void AppendData(const Object& object, std::vector<ByteRange>& ranges) {
  for (const Segment& segment : SegmentsOf(object)) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
      ranges.emplace_back(std::bit_cast<const std::byte*>(object.dlpi_addr + segment.p_vaddr),
                          segment.p_memsz);
  }
}

// A library that was opened late has none of its thread's variables until something asks for them.
void AppendThreadsData(const Object& object, std::vector<ByteRange>& ranges) {
  const std::array<size_t, 2> start = {object.dlpi_tls_modid, 0};
  for (const Segment& segment : SegmentsOf(object)) {
    if (segment.p_type == PT_TLS)
      ranges.emplace_back(static_cast<const std::byte*>(__tls_get_addr(&start)), segment.p_memsz);
  }
}

// Rather than a variable, which the program may have changed since.
bool FillsSlot(const ElfW(Rela) & relocation) {
  constexpr std::array<uint64_t, 4> kTypes = {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT,
                                              R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT};
  return std::ranges::count(kTypes, ELF64_R_TYPE(relocation.r_info)) > 0;
}

// The tables that the loader links it with. An address or a size that it lacks is zero.
class Linkage {
 public:
  explicit Linkage(const Object& object) : base_(object.dlpi_addr) {
    for (const Segment& segment : SegmentsOf(object)) {
      if (segment.p_type != PT_DYNAMIC) continue;
      for (const auto* entry = std::bit_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr);
           entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag < DT_NUM) values_.at(entry->d_tag) = entry->d_un.d_val;
      }
    }
  }

  // The loader writes a library function's address there at its first call.
  ByteRange JumpTable() const {
    constexpr size_t kReservedSlots = 3;
    const size_t slots = Relocations(DT_JMPREL, DT_PLTRELSZ).size();
    return {At<std::byte>(DT_PLTGOT), slots == 0 ? 0 : (kReservedSlots + slots) * sizeof(void*)};
  }

  // Gives each imported function's name, and the slot that holds its address.
  void ForEachImport(const std::function<void(std::string_view, void**)>& visit) const {
    for (const auto table :
         {Relocations(DT_JMPREL, DT_PLTRELSZ), Relocations(DT_RELA, DT_RELASZ)}) {
      for (const ElfW(Rela) & relocation : table) {
        const ElfW(Sym)& symbol = At<ElfW(Sym)>(DT_SYMTAB)[ELF64_R_SYM(relocation.r_info)];
        if (symbol.st_shndx == SHN_UNDEF && FillsSlot(relocation))
          visit(At<char>(DT_STRTAB) + symbol.st_name,
                std::bit_cast<void**>(base_ + relocation.r_offset));
      }
    }
  }

 private:
  template <typename T>
  const T* At(int tag) const {
    return std::bit_cast<const T*>(values_.at(tag));
  }

  std::span<const ElfW(Rela)> Relocations(int start, int size) const {
    return {At<ElfW(Rela)>(start), values_.at(size) / sizeof(ElfW(Rela))};
  }

  uintptr_t base_;
  std::array<uintptr_t, DT_NUM> values_{};
};

// Once it has linked an object, the loader makes the whole pages of one segment read-only.
void Store(const Object& object, void** slot, void* value) {
  const uintptr_t page_bytes = getpagesize();
  const uintptr_t page = std::bit_cast<uintptr_t>(slot) & -page_bytes;
  const bool is_sealed = std::ranges::any_of(SegmentsOf(object), [&](const Segment& segment) {
    const uintptr_t start = object.dlpi_addr + segment.p_vaddr;
    return segment.p_type == PT_GNU_RELRO && (start & -page_bytes) <= page &&
           page + page_bytes <= start + segment.p_memsz;
  });
  if (mprotect(std::bit_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) return;
  std::atomic_ref(*slot).store(value);
  if (is_sealed) mprotect(std::bit_cast<void*>(page), page_bytes, PROT_READ);
}

}  // namespace

std::string CodeIdentity(const void* address) {
  std::string identity;
  ForEachObject([&](const Object& object) {
    if (Holds(object, address)) identity = IdentityOf(object);
  });
  return identity;
}

uintptr_t BaseOfCodeAt(const void* address) {
  uintptr_t base = 0;
  ForEachObject([&](const Object& object) {
    if (Holds(object, address)) base = object.dlpi_addr;
  });
  return base;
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
    jump_tables.push_back(Linkage(object).JumpTable());
    AppendData(object, ranges);
  });
  return Without(ranges, jump_tables);
}

std::vector<ByteRange> ThreadsVariablesOf(bool (*is_wanted)(std::string_view path)) {
  std::vector<ByteRange> ranges;
  ForEachObject([&](const Object& object) {
    if (is_wanted(object.dlpi_name)) AppendThreadsData(object, ranges);
  });
  return ranges;
}

std::vector<ByteRange> DataOfLoadedCode() {
  std::vector<ByteRange> ranges;
  const auto add_page = [&ranges, bytes = static_cast<uintptr_t>(getpagesize())](auto record) {
    const uintptr_t page = std::bit_cast<uintptr_t>(record) & -bytes;
    ranges.emplace_back(std::bit_cast<const std::byte*>(page), bytes);
  };
  ForEachObject([&](const Object& object) {
    for (const link_map* record = _r_debug.r_map; record != nullptr; record = record->l_next) {
      if (record->l_addr == object.dlpi_addr) add_page(record);
    }
    AppendData(object, ranges);
    AppendThreadsData(object, ranges);
  });
  add_page(pthread_self());
  add_page(pthread_self() + getpagesize());  // At its end, the kernel notes the thread's core.
  return ranges;
}

void RedirectImports(bool (*is_wanted)(std::string_view path),
                     const std::map<std::string_view, void*>& functions) {
  ForEachObject([&](const Object& object) {
    if (!is_wanted(object.dlpi_name)) return;
    Linkage(object).ForEachImport([&](std::string_view name, void** slot) {
      if (const auto found = functions.find(name); found != functions.end())
        Store(object, slot, found->second);
    });
  });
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
