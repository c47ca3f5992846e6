#include "client/cpp/start_daemon.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>

#include <array>

#include "base/file_lock.h"
#include "base/files.h"
#include "base/unix_socket.h"
#include "client/cpp/daemon_command.h"
#include "config/address.h"

namespace hone {
namespace {

// A daemon that is on its way out has closed its socket, but holds the socket's lock until it has
// gone. One whose socket and lock were removed still holds the store's, and is about to notice.
bool IsDaemonAbout(const Config& config, const std::filesystem::path& socket) {
  if (!FileLock::Try(socket.string() + ".lock", "").ok()) return true;
  const std::string lock = config.store.string() + ".lock";
  return ReadFile(lock).value_or("").ends_with(socket.filename().string()) &&
         absl::IsAlreadyExists(FileLock::Try(lock, "").status());
}

Status Start(const Config& config) {
  HONE_ASSIGN_OR_RETURN(const std::string address, SocketOfStore(config));
  const std::string socket = UnixSocketPath(address).value_or("");
  HONE_ASSIGN_OR_RETURN(const FileLock turn, FileLock::Wait(socket + ".start"));
  if (IsListening(socket)) return OkStatus();
  for (int tries = 0; tries < 500 && IsDaemonAbout(config, socket); ++tries) {
    if (IsListening(socket)) return OkStatus();
    usleep(10'000);
  }

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const UniqueFd complaints(ends[0]);
  UniqueFd theirs(ends[1]);
  Command command = DaemonCommand(config, address);
  command.descriptors = {-1, -1, theirs.get()};
  HONE_ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  theirs = {};
  std::string complaint = ReadToEnd(complaints.get(), "honed's messages").value_or("");
  Reap(pid);
  if (IsListening(socket)) return OkStatus();
  absl::StripAsciiWhitespace(&complaint);
  return absl::UnavailableError(complaint.empty() ? fmt::format("see {}.log", socket) : complaint);
}

}  // namespace

Status StartDaemon(const Config& config) {
  const Status status = Start(config);
  if (status.ok()) return status;
  return Error(Code::kUnavailable, "no daemon is running, and starting one failed: {}",
               MessageOf(status));
}

}  // namespace hone
