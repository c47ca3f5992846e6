// Running the daemon detached from whoever started it.
#pragma once

#include <filesystem>
#include <variant>

#include "base/status.h"
#include "base/unique_fd.h"

namespace hone::server {

// The new process's tie to its starter, who waits.
class Background {
 public:
  // Forks, so it must come before any thread. The new process gets a Background. The original one
  // gets its exit status: 0 once the daemon is ready, or else the status with which that ended.
  static StatusOr<std::variant<Background, int>> Detach();

  // Sends standard output and error to the end of a file. Until Ready or Fail, the starter waits.
  Status LogTo(const std::filesystem::path& log);
  void Ready();

  // Shows a message where standard error went at the start.
  void Fail(const std::string& message) const;

 private:
  explicit Background(UniqueFd ready) : ready_(std::move(ready)) {}

  UniqueFd ready_;
  UniqueFd starters_errors_;
};

}  // namespace hone::server
