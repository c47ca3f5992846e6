#include "client/cpp/tunable/reachable.h"

#include <algorithm>

namespace hone::internal {
namespace {

using Kind = Place::Kind;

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
    const Place part{range, place.kind, place.is_confirmed};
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
  const uintptr_t address = words.front();
  const Mapping* const mapping =
      address != 0 && address < kAddressesEnd ? survey_.space.MappingAt(address) : nullptr;
  if (mapping == nullptr || !mapping->rights.starts_with("rw")) return 1;
  spent_ += kBytesPerProbe;
  const bool is_in_variable = from.kind == Kind::kVariables;
  const auto [block, is_block] = OwnerOfStack(*mapping)
                                     ? Heap::Extent{BytesAt(address, mapping->end - address)}
                                     : survey_.heap.ExtentAt(address, *mapping);
  if (block.empty()) return 1;
  if (!is_block) {
    AddPages(block, *mapping, is_in_variable);
    return 1;
  }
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

// Of a stack or a mapping. The size of what is there is unknown, so all that follows comes with it.
void Reachable::AddPages(ByteRange range, const Mapping& mapping, bool is_confirmed) {
  const uintptr_t frames = AddressOf(search_.callers_frames);
  const auto holds_it = [&](ByteRange data) {
    return BeginOf(range) - BeginOf(data) < data.size();
  };
  const bool is_thread = survey_.space.WordAt(BeginOf(range)) == BeginOf(range) &&
                         survey_.space.WordAt(BeginOf(range) + (2 * kWord)) == BeginOf(range);
  if (is_thread || (BeginOf(range) < frames && survey_.space.MappingAt(frames) == &mapping) ||
      OwnerOfStack(mapping) == Owner::kRuntime || std::ranges::any_of(survey_.libraries, holds_it))
    return;
  // By pages, which the next pointer finds known, with all that follows them.
  for (uintptr_t at = BeginOf(range); at < EndOf(range) && is_complete();) {
    const uintptr_t end = std::min((at | (AddressSpace::kPageBytes - 1)) + 1, EndOf(range));
    if (!paged_.insert(at).second) return;
    for (const ByteRange part : Without({BytesAt(at, end - at)}, survey_.libraries))
      Add({part, Kind::kBlock, is_confirmed});
    at = end;
  }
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
