#include "client/cpp/tunable/threads.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace hone::internal {
namespace {

constexpr std::chrono::milliseconds kPause(1);
constexpr int kMostPauses = 20;

std::map<pid_t, Owner> RunningThreads() {
  std::map<pid_t, Owner> owners;
  std::error_code error;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::getline(std::ifstream(thread.path() / "comm"), name);
    owners[std::stoi(thread.path().filename())] = OwnerOfThread(name);
  }
  owners[getpid()] = owners[gettid()] = Owner::kProgram;
  return owners;
}

}  // namespace

Threads::Threads() : owners_(RunningThreads()) {
  std::pmr::monotonic_buffer_resource memory;
  AddressSpace space(memory);
  for (const Mapping& mapping : space.mappings()) {
    const std::optional<uintptr_t> place = PlaceOfId(mapping, space);
    const auto id = static_cast<pid_t>(place ? space.WordAt(*place) : 0);
    if (place && id != gettid()) others_ids_[*place] = id;
  }
}

bool Threads::AddNewOnes() {
  const size_t before = owners_.size();
  owners_.merge(RunningThreads());
  return owners_.size() > before;
}

bool Threads::StayGrown() const {
  for (int pause = 0; pause < kMostPauses; ++pause) {
    if (!Threads(*this).AddNewOnes()) return false;
    std::this_thread::sleep_for(kPause);
  }
  return true;
}

// It takes a stack for free once the ID in its record is cleared.
void Threads::KeepStacks() const {
  const Mappings mappings;
  for (const auto& [place, id] : others_ids_) {
    const Mapping* const stack = mappings.At(place);
    if (stack != nullptr && stack->rights == "rw-p") *std::bit_cast<pid_t*>(place) = id;
  }
}

// glibc puts a guard below a thread's stack, and in its last page a record that names itself.
std::optional<uintptr_t> Threads::RecordIn(const Mapping& mapping, AddressSpace& space) {
  const Mapping* const below = space.MappingAt(mapping.begin - 1);
  if (below == nullptr || below->rights != "---p" || mapping.rights != "rw-p") return std::nullopt;
  for (uintptr_t at = mapping.end - AddressSpace::kPageBytes; at < mapping.end; at += kWord) {
    if (space.WordAt(at) == at && space.WordAt(at + (2 * kWord)) == at) return at;
  }
  return std::nullopt;
}

std::optional<Owner> Threads::OwnerOfStack(const Mapping& mapping, AddressSpace& space) const {
  if (mapping.file == "[stack]") return Owner::kProgram;
  if (const std::optional<uintptr_t> place = PlaceOfId(mapping, space))
    return owners_.at(static_cast<pid_t>(space.WordAt(*place)));
  return RecordIn(mapping, space) ? std::optional(Owner::kRuntime) : std::nullopt;
}

// A thread's record holds its ID until it ends.
std::optional<uintptr_t> Threads::PlaceOfId(const Mapping& mapping, AddressSpace& space) const {
  for (uintptr_t at = RecordIn(mapping, space).value_or(mapping.end); at < mapping.end;
       at += kWord) {
    if (owners_.contains(static_cast<pid_t>(space.WordAt(at)))) return at;
  }
  return std::nullopt;
}

}  // namespace hone::internal
