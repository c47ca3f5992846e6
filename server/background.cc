#include "server/background.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <tuple>

#include "base/files.h"
#include "base/process.h"

namespace hone::server {

StatusOr<std::variant<Background, int>> Background::Detach() {
  // A starter that waits for one of its pipes to close would hang.
  for (const int inherited : DescriptorsFrom(STDERR_FILENO + 1)) close(inherited);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot detach");
  const UniqueFd wait(ends[0]);
  UniqueFd ready(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) return SystemError("cannot detach");
  if (pid == 0) {
    setsid();
    return Background(std::move(ready));
  }
  ready = {};
  if (!ReadToEnd(wait.get(), "the daemon's signal").value_or("").empty()) return 0;
  const int status = Reap(pid);
  return WIFEXITED(status) && WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : 1;
}

Status Background::LogTo(const std::filesystem::path& log) {
  const UniqueFd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const UniqueFd file(
      open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file) return SystemError("cannot open the log {}", log.string());
  if (ready_) starters_errors_ = UniqueFd(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  if (chdir("/") != 0 || dup2(nothing.get(), STDIN_FILENO) < 0 ||
      dup2(file.get(), STDOUT_FILENO) < 0 || dup2(file.get(), STDERR_FILENO) < 0) {
    return SystemError("cannot detach");
  }
  return OkStatus();
}

void Background::Ready() {
  starters_errors_ = {};
  std::ignore = write(ready_.get(), "1", 1);
  ready_ = {};
}

void Background::Fail(const std::string& message) const {
  if (starters_errors_) std::ignore = write(starters_errors_.get(), message.data(), message.size());
}

}  // namespace hone::server
