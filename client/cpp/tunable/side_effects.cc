#include "client/cpp/tunable/side_effects.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/hash.h"

// What nvcc makes of `<<<...>>>`, if the program has CUDA's runtime.
extern "C" {
using LaunchSizes = std::array<unsigned, 3>;
// NOLINTBEGIN
[[gnu::weak]] unsigned __cudaPushCallConfiguration(LaunchSizes grid, LaunchSizes block,
                                                   size_t shared_bytes, void* stream);
[[gnu::weak]] int __cudaPopCallConfiguration(LaunchSizes* grid, LaunchSizes* block,
                                             size_t* shared_bytes, void* stream);
// NOLINTEND
}

namespace hone::internal {
namespace {

// Linked statically, CUDA's runtime keeps the last launch's sizes among the program's variables.
void OverwriteLastLaunch() {
  if (__cudaPushCallConfiguration == nullptr || __cudaPopCallConfiguration == nullptr) return;
  LaunchSizes sizes{};
  size_t shared_bytes = 0;
  void* stream = nullptr;
  if (__cudaPushCallConfiguration(sizes, sizes, shared_bytes, stream) == 0)
    __cudaPopCallConfiguration(&sizes, &sizes, &shared_bytes, static_cast<void*>(&stream));
}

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

// The readings nest, since each disturbs those outside of it: the GPU's driver writes to a pipe,
// and reading a file uses the heap.
SideEffects::SideEffects(Surroundings surroundings) : footprint_(std::move(surroundings)) {
  if (!status().ok()) return;
  footprint_.Read(Footprint::Side::kGpu);
  generators_ = HashOfGenerators();
  offsets_ = HashOfOffsets();
  std::error_code error;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error))
    written_by_threads_[thread] = BytesWrittenBy(thread).value_or(0);
  written_ = BytesWrittenBy("/proc/self").value_or(0);
  OverwriteLastLaunch();
  footprint_.Read(Footprint::Side::kHost);
}

std::string SideEffects::Change() {
  if (!spy_.Called().empty()) return fmt::format("{}() is called", spy_.Called());
  OverwriteLastLaunch();
  if (footprint_.HasChanged(Footprint::Side::kHost))
    return "a global, or something that it can reach, changes";
  if (HasWritten() || HashOfOffsets() != offsets_)
    return "something is printed, written to a file, or read from an open one";
  if (HashOfGenerators() != generators_) return "rand or drand48 advances";
  return footprint_.HasChanged(Footprint::Side::kGpu) ? "a global's memory on the GPU changes" : "";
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
