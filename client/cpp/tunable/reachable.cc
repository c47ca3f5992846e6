#include "client/cpp/tunable/reachable.h"

#include <algorithm>

namespace hone::internal {
namespace {

using Kind = Place::Kind;

constexpr uintptr_t kPageBytes = AddressSpace::kPageBytes;
constexpr size_t kVectorWords = 3;  // Its elements' start and end, and the end of its capacity.
constexpr size_t kStringWords = 4;  // Its characters' start, their count, and its capacity or them.
constexpr size_t kShortString = 16;
constexpr size_t kMallocSlack = 16;
constexpr size_t kBytesPerProbe = 256;  // Following a pointer takes as long as reading these.

struct Container {
  size_t header_words;
  size_t used_bytes;
};

// If the words are those of a vector or a string that owns the block.
std::optional<Container> ContainerOf(std::span<const uintptr_t> words, ByteRange block) {
  if (words.size() < kVectorWords || words[0] != AddressOf(block.data())) return std::nullopt;
  const bool is_string = words[1] < words[0];  // It has counts in place of addresses.
  const size_t used = words[1] - (is_string ? 0 : words[0]);
  const size_t capacity = words[2] - (is_string ? 0 : words[0]);
  const size_t slack = std::max(2 * kMallocSlack, block.size() / 16);  // Pages, if it is large.
  if (capacity == 0 || used > capacity || block.size() - capacity > slack) return std::nullopt;
  // A lone pointer is often followed by a zero and malloc's small numbers.
  if (is_string && (used == 0 || capacity < kShortString)) return std::nullopt;
  return Container{std::min(words.size(), is_string ? kStringWords : kVectorWords), used};
}

// It holds its characters itself, and after them whatever was there before.
bool IsShortString(std::span<const uintptr_t> words, uintptr_t address) {
  return words.size() >= kStringWords && words[0] == address + (2 * kWord) &&
         words[1] < kShortString;
}

}  // namespace

std::span<const uintptr_t> Survey::Read(ByteRange range) {
  const std::span words(buffer.data(), (range.size() + kWord - 1) / kWord);
  words.back() = 0;
  return words.first(space.Copy(words.data(), range) ? words.size() : 0);
}

Reachable::Reachable(Survey& survey, Search search) : survey_(survey), search_(std::move(search)) {
  search_.ignored.push_back(BytesAt(AddressOf(survey.buffer.data()), Survey::kOwnBytes));
  for (const ByteRange root : search_.roots) Add({root});
  while (!unscanned_.empty() && is_complete()) {
    const Place place = unscanned_.front();
    unscanned_.pop_front();
    Scan(place);
  }
}

bool Reachable::HasPlaceIn(ByteRange range) const {
  const auto found = places_.lower_bound({range.data(), 0});
  return found != places_.end() && BeginOf(found->second.range) < EndOf(range);
}

void Reachable::Add(const Place& place) {
  if (place.range.empty() || !(place.is_confirmed || search_.takes_guesses)) return;
  for (const ByteRange range : Without({place.range}, search_.ignored)) {
    const Place part{range, place.kind, place.is_confirmed, place.range};
    const auto [known, is_new] = places_.try_emplace({range.data(), range.size()}, part);
    if (!is_new && (known->second.is_confirmed || !part.is_confirmed)) continue;
    known->second = part;
    spent_ += is_new ? range.size() : 0;
    unscanned_.insert(part.is_confirmed ? unscanned_.begin() : unscanned_.end(), part);
  }
}

void Reachable::Scan(const Place& place) {
  uintptr_t at = (BeginOf(place.range) + kWord - 1) & -kWord;
  while (at + kWord <= EndOf(place.range) && is_complete()) {
    const size_t left = (EndOf(place.range) - at) & -kWord;
    std::span words = survey_.Read(BytesAt(at, std::min(left, Survey::kBufferBytes)));
    if (words.empty()) return;
    const size_t for_next_read = left > words.size_bytes() ? kStringWords : 0;
    while (words.size() > for_next_read) {
      const size_t done = IsShortString(words, at) ? kStringWords : Follow(place, words);
      words = words.subspan(done);
      at += done * kWord;
    }
  }
}

// Adds what the first word points to, and returns how many of the words that has explained.
size_t Reachable::Follow(const Place& from, std::span<const uintptr_t> words) {
  const uintptr_t address = words.front() % kAddressesEnd;  // The bits above may hold a tag.
  const bool is_in_variable = from.kind == Kind::kVariables;
  if (address % kPageBytes == 0 && address != 0)  // It may point to a mapping's end.
    AddBarePages(address - 1, is_in_variable);
  const Mapping* const mapping = address != 0 ? survey_.space.MappingAt(address) : nullptr;
  if (mapping == nullptr) return 1;
  spent_ += kBytesPerProbe;
  if (const std::optional<Owner> owner = OwnerOfStack(*mapping)) {
    if (owner == Owner::kProgram) AddFrames(address, *mapping, is_in_variable);
    return 1;
  }
  if (paged_.contains(address & -kPageBytes)) return 1;
  const std::optional<ByteRange> found =
      mapping->rights.starts_with("rw") ? survey_.heap.BlockAt(address, *mapping) : std::nullopt;
  if (!found) AddBarePages(address, is_in_variable);
  if (!found || found->empty()) return 1;

  const ByteRange block = *found;
  if (const std::optional<Container> container = ContainerOf(words, block)) {
    Add({block.first(container->used_bytes), Kind::kElements, from.is_confirmed});
    return container->header_words;
  }
  const std::optional<Owner> owner = OwnerOfObject(block);
  const bool is_link = from.kind == Kind::kBlock &&
                       std::abs(std::ssize(block) - std::ssize(from.range)) <= int{kMallocSlack};
  const bool confirms = address == BeginOf(block) && (is_link || owner);
  if (owner != Owner::kRuntime)
    Add({block, Kind::kBlock, is_in_variable || (from.is_confirmed && confirms)});
  return 1;
}

// A local's size is unknown, so those of the outer frames come with it.
void Reachable::AddFrames(uintptr_t address, const Mapping& stack, bool is_confirmed) {
  const uintptr_t frames = AddressOf(search_.callers_frames);
  if (address < frames && survey_.space.MappingAt(frames) == &stack) return;
  const uintptr_t end = Threads::RecordIn(stack, survey_.space).value_or(stack.end);
  for (uintptr_t at = address; at < end && paged_.insert(at).second;) {
    const uintptr_t next = std::min((at & -kPageBytes) + kPageBytes, end);
    for (const ByteRange part : Without({BytesAt(at, next - at)}, survey_.libraries))
      Add({part, Kind::kBlock, is_confirmed});
    at = next;
  }
}

// Nothing records where the program's own mapping ends, so all bare pages around it come with it.
void Reachable::AddBarePages(uintptr_t address, bool is_confirmed) {
  const Mapping* const first = survey_.space.MappingAt(address);
  if (first == nullptr || paged_.contains(address & -kPageBytes)) return;
  for (const uintptr_t step : {kPageBytes, -kPageBytes}) {
    for (uintptr_t page = address & -kPageBytes; is_complete(); page += step) {
      const Mapping* const mapping = survey_.space.MappingAt(page);
      if (mapping == nullptr || mapping->file != first->file || !IsBare(page, *mapping)) break;
      paged_.insert(page);
      if (mapping->rights.starts_with("rw")) {
        Add({BytesAt(page, kPageBytes), Kind::kBlock, is_confirmed});
      } else {
        page = step == kPageBytes ? mapping->end - kPageBytes : mapping->begin;
      }
    }
  }
}

// A reserved mapping counts, since an arena may grow into it.
bool Reachable::IsBare(uintptr_t page, const Mapping& mapping) {
  if (!mapping.rights.starts_with("rw")) return mapping.file.empty() && mapping.rights == "---p";
  const auto has_some = [page](ByteRange data) {
    return BeginOf(data) < page + kPageBytes && page < EndOf(data);
  };
  return !OwnerOfStack(mapping) && std::ranges::none_of(survey_.libraries, has_some) &&
         !survey_.heap.BlockAt(page + kPageBytes - 1, mapping);
}

std::optional<Owner> Reachable::OwnerOfStack(const Mapping& mapping) {
  const auto [known, is_new] = stacks_.try_emplace(&mapping);
  if (is_new) known->second = survey_.threads.OwnerOfStack(mapping, survey_.space);
  return known->second;
}

// An object with virtual functions begins with an address in its library.
std::optional<Owner> Reachable::OwnerOfObject(ByteRange block) {
  const Mapping* const table = survey_.space.MappingAt(survey_.space.WordAt(BeginOf(block)));
  if (table == nullptr || table->rights != "r--p") return std::nullopt;
  return OwnerOf(table->file);
}

}  // namespace hone::internal
