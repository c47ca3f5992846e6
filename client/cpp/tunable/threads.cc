#include "client/cpp/tunable/threads.h"

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

namespace hone::internal {
namespace {

constexpr std::chrono::milliseconds kPause(1);
constexpr int kMostPauses = 20;

// As pthread_getcpuclockid makes it.
clockid_t ClockOf(pid_t thread) {
  constexpr unsigned kThreadsRunTime = 6;
  return static_cast<clockid_t>((~static_cast<unsigned>(thread) << 3) | kThreadsRunTime);
}

}  // namespace

Threads::Threads() {
  std::error_code error;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::getline(std::ifstream(thread.path() / "comm"), name);
    owners_[std::stoi(thread.path().filename())] = OwnerOfThread(name);
  }
  owners_[getpid()] = owners_[gettid()] = Owner::kProgram;
}

int64_t Threads::TimeOf(Owner owner) const {
  int64_t sum = 0;
  for (const auto& [thread, its_owner] : owners_) {
    timespec time{};
    if (its_owner == owner && thread != gettid() && clock_gettime(ClockOf(thread), &time) == 0)
      sum += (time.tv_sec * std::nano::den) + time.tv_nsec;
  }
  return sum;
}

bool Threads::HaveGrown() const {
  const auto is_new = [&](const auto& thread) {
    return thread.second == Owner::kProgram && !owners_.contains(thread.first);
  };
  for (int pause = 0; pause < kMostPauses; ++pause) {
    if (std::ranges::none_of(Threads().owners_, is_new)) return false;
    std::this_thread::sleep_for(kPause);
  }
  return true;
}

void Threads::AwaitRest() const {
  for (int pause = 0; pause < kMostPauses; ++pause) {
    const int64_t before = TimeOf(Owner::kRuntime);
    std::this_thread::sleep_for(kPause);
    if (TimeOf(Owner::kRuntime) == before) return;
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

// A thread's record holds its ID until it ends.
std::optional<Owner> Threads::OwnerOfStack(const Mapping& mapping, AddressSpace& space) const {
  if (mapping.file == "[stack]") return Owner::kProgram;
  const std::optional<uintptr_t> record = RecordIn(mapping, space);
  if (!record) return std::nullopt;
  for (uintptr_t at = *record; at < mapping.end; at += kWord) {
    const auto thread = owners_.find(static_cast<pid_t>(space.WordAt(at)));
    if (thread != owners_.end()) return thread->second;
  }
  return Owner::kRuntime;
}

}  // namespace hone::internal
