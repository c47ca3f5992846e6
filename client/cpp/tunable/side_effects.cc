#include "client/cpp/tunable/side_effects.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/hash.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {
namespace {

// The C library tells where it keeps their states only when it is given others. So this asks at the
// program's start, before any thread draws.
std::array<ByteRange, 2> FindGenerators() noexcept {
  constexpr size_t kRandBytes = 128;
  alignas(int32_t) std::array<char, kRandBytes> other{};
  char* const of_rand = initstate(1, other.data(), other.size());
  setstate(of_rand);

  std::array<uint16_t, 3> seed{};
  const uint16_t* const replaced = seed48(seed.data());  // NOLINT(concurrency-mt-unsafe)
  std::copy_n(replaced, seed.size(), seed.begin());
  seed48(seed.data());  // NOLINT(concurrency-mt-unsafe)
  const auto* const of_drand48 =
      reinterpret_cast<const std::byte*>(replaced) - offsetof(drand48_data, __old_x);
  return {std::as_bytes(std::span(of_rand, kRandBytes)), {of_drand48, sizeof(drand48_data)}};
}

const std::array<ByteRange, 2> kGenerators = FindGenerators();

size_t HashOfGenerators() {
  std::string bytes;
  for (const ByteRange range : kGenerators)
    bytes.append(reinterpret_cast<const char*>(range.data()), range.size());
  return Hash64(bytes);
}

// Of how far each open file, and each standard stream's buffer, has been read or written.
size_t HashOfOffsets() {
  std::string offsets;
  for (const FILE* const stream : {stdin, stdout, stderr})
    offsets.append(reinterpret_cast<const char*>(stream), sizeof(FILE));
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int fd = std::stoi(entry.path().filename());
    if (entry.is_regular_file(error) && lseek(fd, 0, SEEK_CUR) > 0)
      offsets += fmt::format("{} {}\n", fd, lseek(fd, 0, SEEK_CUR));
  }
  return Hash64(offsets);
}

// Empty if the thread has ended.
std::optional<int64_t> BytesWrittenBy(const std::filesystem::path& task) {
  std::ifstream counters(task / "io");
  int64_t bytes = 0;
  for (std::string name; counters >> name >> bytes;) {
    if (name == "wchar:") return bytes;
  }
  return std::nullopt;
}

}  // namespace

// Nothing shows a kernel's variables, and the driver's state in the heap changes with every launch.
// The footprint is read last and compared first, since reading a file uses the heap.
SideEffects::SideEffects(Surroundings surroundings) {
  threads_.AwaitRest();
  status_ = kernels::IsDriverLoaded() ? CannotWatch("a program that uses CUDA")
                                      : footprint_.emplace(std::move(surroundings)).status();
  if (!footprint_ || !status_.ok()) return;
  code_ = CodeIdentity();
  generators_ = HashOfGenerators();
  offsets_ = HashOfOffsets();
  std::error_code error;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error))
    written_by_threads_[thread] = BytesWrittenBy(thread).value_or(0);
  written_ = BytesWrittenBy("/proc/self").value_or(0);
  footprint_->Read();
}

std::string SideEffects::Change() {
  if (!spy_.Called().empty()) return fmt::format("{}() is called", spy_.Called());
  if (!footprint_ || footprint_->HasChanged())
    return "a global, or something that it can reach, changes";
  if (HasWritten() || HashOfOffsets() != offsets_)
    return "something is printed, written to a file, or read from an open one";
  if (HashOfGenerators() != generators_) return "rand or drand48 advances";
  if (threads_.HaveGrown()) return "a thread is left running";
  return CodeIdentity() != code_ ? "a library is loaded" : "";
}

// This thread, or a thread or a process that it has started. In this order of readings, the older
// threads' counts cover all that they have added to the process's.
bool SideEffects::HasWritten() const {
  int64_t unexplained = BytesWrittenBy("/proc/self").value_or(0) - written_;
  for (const auto& [thread, before] : written_by_threads_) {
    const int64_t bytes = BytesWrittenBy(thread).value_or(before) - before;
    if (bytes > 0 && thread.filename() == std::to_string(gettid())) return true;
    unexplained -= bytes;
  }
  return unexplained > 0;
}

}  // namespace hone::internal
