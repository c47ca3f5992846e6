#include "client/cpp/tunable/footprint.h"

#include <pthread.h>

#include <algorithm>
#include <bit>

#include "base/hash.h"

namespace hone::internal {
namespace {

// Each thread has its variables at the same distance from its record.
void AddOtherThreads(Survey& survey, Reachable::Search& search) {
  const std::vector<ByteRange> ours = ThreadsVariablesOf(IsProgram);
  for (const Mapping& stack : survey.space.mappings()) {
    const std::optional<uintptr_t> record = Threads::RecordIn(stack, survey.space);
    if (!record || record == pthread_self()) continue;
    if (survey.threads.OwnerOfStack(stack, survey.space) != Owner::kProgram) {
      // The record names the loader's table for the thread, which the stack's next thread resets.
      const uintptr_t table = survey.space.WordAt(*record + kWord);
      if (const Mapping* const mapping = survey.space.MappingAt(table))
        search.ignored.push_back(survey.heap.BlockAt(table, *mapping).value_or(ByteRange()));
      continue;
    }
    for (const ByteRange range : ours) {
      const uintptr_t theirs = BeginOf(range) - pthread_self() + *record;
      if (stack.begin <= theirs && theirs < *record)
        search.roots.push_back(BytesAt(theirs, range.size()));
    }
  }
}

Reachable::Search SearchOfProgram(const Surroundings& around, Survey& survey,
                                  Footprint::Roots which) {
  Reachable::Search search{{}, around.ignored, around.callers_frames};
  AddOtherThreads(survey, search);
  if (which == Footprint::Roots::kAll) {
    for (const auto& more : {VariablesOf(IsProgram), ThreadsVariablesOf(IsProgram), around.roots})
      search.roots.insert(search.roots.end(), more.begin(), more.end());
  }
  return search;
}

}  // namespace

Status CannotWatch(std::string_view what) {
  return Error(Code::kFailedPrecondition,
               "Hone cannot watch {}; wrap each candidate in hone::Pure if it changes nothing but "
               "its arguments",
               what);
}

Footprint::Footprint(Surroundings surroundings, const Threads& threads, Roots roots)
    : around_(std::move(surroundings)),
      survey_{threads},
      reachable_(survey_, SearchOfProgram(around_, survey_, roots)),
      owned_(survey_, {around_.owners, {}, around_.callers_frames, false}) {}

Status Footprint::status() const {
  if (!survey_.heap.is_legible()) return CannotWatch("this program's heap");
  return reachable_.is_complete() ? OkStatus()
                                  : CannotWatch("all that this program's globals hold");
}

void Footprint::Read() {
  survey_.space.Forget();
  for (Place& place : reachable_.places()) place.hash = HashOf(place);
}

bool Footprint::HasChanged() {
  survey_.space.Forget();
  return std::ranges::any_of(reachable_.places(), [&](const Place& place) {
    return HashOf(place) != place.hash && (place.is_confirmed || !owned_.HasPlaceIn(place.whole));
  });
}

size_t Footprint::HashOf(const Place& place) {
  size_t hash = 0;
  for (size_t at = 0; at < place.range.size(); at += Survey::kBufferBytes) {
    const size_t count = std::min(Survey::kBufferBytes, place.range.size() - at);
    const std::span words = survey_.Read(place.range.subspan(at, count));
    hash = std::rotl(hash, 1) +
           Hash64({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
  }
  return hash;
}

}  // namespace hone::internal
