// Times on a network's file system, by the file server's clock. The nodes' clocks need not agree.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "base/numbers.h"
#include "base/unique_fd.h"

namespace hone::storage {

inline void Touch(const std::filesystem::path& path) {
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

// When it was last changed or touched. Opening makes NFS ask the server.
inline std::optional<std::chrono::nanoseconds> TimeOf(const std::filesystem::path& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (fstat(fd.get(), &status) != 0) return std::nullopt;
  return std::chrono::seconds(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

// How long ago that was, or none if it is not there. It touches `clock` to learn the time.
inline std::optional<Seconds> AgeOf(const std::filesystem::path& path,
                                    const std::filesystem::path& clock) {
  Touch(clock);
  const std::optional<std::chrono::nanoseconds> then = TimeOf(path);
  if (!then) return std::nullopt;
  return TimeOf(clock).value_or(*then) - *then;
}

}  // namespace hone::storage
