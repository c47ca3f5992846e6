#include "client/cpp/tunable/footprint.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <thread>

#include "base/hash.h"
#include "client/cpp/tunable/runtimes.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {
namespace {

constexpr size_t kPointerBytes = sizeof(uintptr_t);
constexpr size_t kBufferBytes = 1 << 20;
constexpr size_t kOwnBytes = size_t{128} << 20;  // malloc maps fresh pages for so many.

constexpr size_t kVectorWords = 3;  // Its elements' start and end, and the end of its capacity.
constexpr size_t kStringWords = 4;  // Its characters' start, their count, and its capacity or them.
constexpr size_t kShortString = 16;
constexpr size_t kMallocSlack = 16;
constexpr size_t kMemberWords = 64;  // Further into a block, there is rather a buffer.
constexpr int kMostGuesses = 3;
constexpr std::chrono::milliseconds kBeyondHeartbeat(300);

// Reading this much takes about a tenth of a second, and each candidate costs three readings.
constexpr size_t kMostWatched = size_t{256} << 20;
constexpr size_t kBytesPerProbe = 256;  // Following a pointer takes as long as reading these.

// Two small numbers can spell an address below this. The GPU's driver keeps only its own there.
constexpr uintptr_t kGpuAddressesBegin = uintptr_t{1} << 40;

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
  return words.size() >= kStringWords && words[0] == address + (2 * kPointerBytes) &&
         words[1] < kShortString;
}

Status CannotWatch(std::string_view what) {
  return Error(Code::kFailedPrecondition,
               "Hone cannot watch {}; wrap each candidate in hone::Pure if it changes nothing but "
               "its arguments",
               what);
}

}  // namespace

Footprint::Footprint(Surroundings surroundings)
    : memory_(kOwnBytes),
      buffer_((kBufferBytes / kPointerBytes) + kStringWords, &memory_),
      space_(memory_),
      surroundings_(std::move(surroundings)),
      gpu_context_(AddressOf(kernels::IsDriverLoaded() ? kernels::CurrentContext() : nullptr)) {
  if (!space_.knows_blocks()) status_ = CannotWatch("the heap of this program's allocator");
  surroundings_.ignored.push_back(BytesAt(AddressOf(buffer_.data()), kOwnBytes));
  for (const ByteRange root : surroundings_.roots) Add({root, Kind::kVariables});
  const auto is_programs = [](std::string_view path) { return OwnerOf(path) == Owner::kProgram; };
  for (const ByteRange variables : VariablesOf(is_programs)) Add({variables, Kind::kVariables});
  for (; !unscanned_.empty() && status_.ok(); unscanned_.pop_front()) Scan(unscanned_.front());
}

auto Footprint::PlacesOn(Side side) {
  return places_ | std::views::values | std::views::filter([side](const Place& place) {
           return (place.kind == Kind::kOnGpu) == (side == Side::kGpu);
         });
}

void Footprint::Read(Side side) {
  space_.Forget();
  for (Place& place : PlacesOn(side)) place.hash = HashOf(place);
}

bool Footprint::HasChanged(Side side) {
  space_.Forget();
  std::pmr::vector<const Place*> guessed(&memory_);
  for (Place& place : PlacesOn(side)) {
    const size_t before = std::exchange(place.hash, HashOf(place));
    if (place.hash == before) continue;
    if (place.guesses == 0) return true;
    guessed.push_back(&place);
  }
  // A wrong guess may have led into the connection to the daemon, which changes with no run too.
  if (!guessed.empty()) std::this_thread::sleep_for(kBeyondHeartbeat);
  space_.Forget();
  return std::ranges::any_of(guessed, [&](const Place* one) { return HashOf(*one) == one->hash; });
}

size_t Footprint::HashOf(const Place& place) {
  size_t hash = 0;
  char* const copy = reinterpret_cast<char*>(buffer_.data());
  for (size_t at = 0; at < place.range.size(); at += kBufferBytes) {
    const ByteRange part = place.range.subspan(at, std::min(kBufferBytes, place.range.size() - at));
    const bool is_there =
        place.kind == Kind::kOnGpu
            ? kernels::CopyFromGpu(copy, part.data(), std::ssize(part), surroundings_.stream).ok()
            : space_.Copy(copy, part);
    hash = std::rotl(hash, 1) + (is_there ? Hash64({copy, part.size()}) : 0);
  }
  return hash;
}

void Footprint::Add(const Place& place) {
  for (const ByteRange range : Without({place.range}, surroundings_.ignored)) {
    const Place part{range, place.kind, place.guesses};
    const auto [known, is_new] = places_.try_emplace({range.data(), range.size()}, part);
    if (!is_new && known->second.guesses <= part.guesses) continue;
    known->second = part;
    Spend(range.size());
    if (part.kind != Kind::kOnGpu) unscanned_.push_back(part);
  }
}

void Footprint::Scan(const Place& place) {
  ByteRange rest = place.range;
  rest = rest.subspan(std::min(rest.size(), -AddressOf(rest.data()) % kPointerBytes));
  for (size_t index = 0; rest.size() >= kPointerBytes && status_.ok();) {
    const std::span words(buffer_.data(), std::min(buffer_.size(), rest.size() / kPointerBytes));
    if (!space_.Copy(words.data(), rest.first(words.size_bytes()))) return;
    size_t done = 0;
    while (done < std::min(words.size(), kBufferBytes / kPointerBytes)) {
      const bool may_guess = place.kind != Kind::kBlock || index + done < kMemberWords;
      done += IsShortString(words.subspan(done), AddressOf(&rest[done * kPointerBytes]))
                  ? kStringWords
                  : Follow(place, words.subspan(done), may_guess);
    }
    rest = rest.subspan(done * kPointerBytes);
    index += done;
  }
}

// Adds what the first word points to, and returns how many of the words that has explained.
size_t Footprint::Follow(const Place& from, std::span<const uintptr_t> words, bool may_guess) {
  const uintptr_t address = words.front();
  const Mapping* const mapping =
      address != 0 && address < kAddressesEnd ? space_.MappingAt(address) : nullptr;
  if (mapping == nullptr) return 1;
  const int guesses = from.guesses + (from.kind == Kind::kVariables ? 0 : 1);
  may_guess = may_guess && guesses <= kMostGuesses;
  if (mapping->rights != "rw-p" || !(mapping->file.empty() || mapping->file == "[heap]")) {
    if (const std::optional<Place> place =
            may_guess ? OutsideHeap(address, *mapping) : std::nullopt)
      Add({place->range, place->kind, guesses});
    return 1;
  }

  Spend(kBytesPerProbe);
  const std::optional<ByteRange> block = space_.BlockAt(address);
  if (!block || (address != AddressOf(block->data()) && from.kind == Kind::kBlock)) return 1;
  if (const std::optional<Container> container = ContainerOf(words, *block)) {
    Add({block->first(container->used_bytes), Kind::kElements, from.guesses});
    return container->header_words;
  }
  const bool is_link = from.kind == Kind::kBlock &&
                       std::abs(std::ssize(*block) - std::ssize(from.range)) <= int{kMallocSlack};
  const std::optional<Owner> owner = OwnerOfObject(*block);
  if (owner != Owner::kRuntime && (is_link || owner || may_guess))
    Add({*block, Kind::kBlock, is_link || owner ? from.guesses : guesses});
  return 1;
}

std::optional<Footprint::Place> Footprint::OutsideHeap(uintptr_t address, const Mapping& mapping) {
  // A local's size is unknown, so those of the outer frames come with it.
  if (mapping.file == "[stack]" && address >= AddressOf(surroundings_.callers_frames))
    return Place{BytesAt(address, mapping.end - address)};
  const bool is_device = mapping.file.starts_with("/dev/");
  if (mapping.rights == "rw-s" && !is_device)
    return Place{BytesAt(mapping.begin, mapping.end - mapping.begin)};
  if (gpu_context_ == 0 || address < kGpuAddressesBegin || (mapping.rights != "---p" && !is_device))
    return std::nullopt;
  Spend(kBytesPerProbe);
  const std::optional<ByteRange> found = kernels::GpuAllocationAt(BytesAt(address, 1).data());
  return found ? std::optional(Place{*found, Kind::kOnGpu}) : std::nullopt;
}

// An object with virtual functions begins with an address in its library, and a GPU's streams and
// other handles name their context.
std::optional<Owner> Footprint::OwnerOfObject(ByteRange block) {
  std::array<uintptr_t, 128> words{};
  if (!space_.Copy(words.data(), block.first(std::min(block.size(), sizeof words))))
    return std::nullopt;
  if (gpu_context_ != 0 &&
      (AddressOf(block.data()) == gpu_context_ || std::ranges::count(words, gpu_context_) > 0))
    return Owner::kRuntime;
  const Mapping* const table = space_.MappingAt(words.front());
  if (table == nullptr || table->rights != "r--p") return std::nullopt;
  return OwnerOf(table->file);
}

void Footprint::Spend(size_t bytes) {
  spent_ += bytes;
  if (spent_ > kMostWatched && status_.ok())
    status_ = CannotWatch("all that this program's globals hold");
}

}  // namespace hone::internal
