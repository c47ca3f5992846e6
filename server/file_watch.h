#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <utility>

namespace hone::server {

// Tells whether a path still leads to the file that it did. The file must be kept open or bound,
// or another could get its number.
class FileWatch {
 public:
  FileWatch() = default;
  explicit FileWatch(std::filesystem::path path) : path_(std::move(path)) { first_ = Identity(); }

  // Never, if there was no file to begin with.
  bool IsLost() const { return first_ && Identity() != first_; }

 private:
  std::optional<std::pair<dev_t, ino_t>> Identity() const {
    struct stat file{};
    if (stat(path_.c_str(), &file) == 0) return std::pair(file.st_dev, file.st_ino);
    return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? std::nullopt : first_;
  }

  std::filesystem::path path_;
  std::optional<std::pair<dev_t, ino_t>> first_;
};

}  // namespace hone::server
