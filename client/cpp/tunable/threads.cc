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

Threads::Threads() : owners_(RunningThreads()) {}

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
