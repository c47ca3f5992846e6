#pragma once

#include <filesystem>
#include <string_view>

#include "base/status.h"
#include "base/unique_fd.h"

namespace hone {

// An exclusive lock between processes, held until it is destroyed or its process ends.
// The file is created if need be, and never removed: removing it would let two holders in.
class FileLock {
 public:
  // Never waits. Fails with kAlreadyExists if the lock is held; the message is then the holder's
  // `owner` text.
  static StatusOr<FileLock> Try(const std::filesystem::path& path, std::string_view owner);

  FileLock(FileLock&&) = default;
  FileLock& operator=(FileLock&&) = default;
  ~FileLock();

 private:
  explicit FileLock(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
  pid_t process_ = getpid();
};

}  // namespace hone
