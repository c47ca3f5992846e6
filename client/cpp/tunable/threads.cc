#include "client/cpp/tunable/threads.h"

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

namespace hone::internal {
namespace {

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

void Threads::AwaitRest() const {
  constexpr int kMostPauses = 20;
  for (int pause = 0; pause < kMostPauses; ++pause) {
    const int64_t before = TimeOf(Owner::kRuntime);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (TimeOf(Owner::kRuntime) == before) return;
  }
}

// glibc puts a guard below a thread's stack. In the last page it puts the thread's record, which
// begins with its own address, and holds its ID until it ends.
std::optional<Owner> Threads::OwnerOfStack(const Mapping& mapping, AddressSpace& space) const {
  if (mapping.file == "[stack]") return Owner::kProgram;
  const Mapping* const below = space.MappingAt(mapping.begin - 1);
  if (below == nullptr || below->rights != "---p" || !mapping.file.empty()) return std::nullopt;
  std::optional<Owner> owner;
  for (uintptr_t at = mapping.end - AddressSpace::kPageBytes; at < mapping.end; at += kWord) {
    const uintptr_t word = space.WordAt(at);
    if (word == at) owner = Owner::kRuntime;
    const auto thread = owners_.find(static_cast<pid_t>(word));
    if (owner && thread != owners_.end()) return thread->second;
  }
  return owner;
}

}  // namespace hone::internal
