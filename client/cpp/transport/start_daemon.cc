#include "client/cpp/transport/start_daemon.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>

#include <array>
#include <future>
#include <thread>

#include "base/file_lock.h"
#include "base/files.h"
#include "base/unix_socket.h"
#include "client/cpp/transport/daemon_command.h"
#include "client/cpp/transport/waiting.h"
#include "config/address.h"

namespace hone::internal {
namespace {

constexpr Seconds kTurnPatience{30};
constexpr Seconds kLeaverPatience{5};
constexpr Seconds kStartPatience{150};  // The daemon gives its devices two minutes.

// A daemon that is on its way out has closed its socket, but holds the socket's lock until it has
// gone. One whose socket and lock were removed still holds the store's, and is about to notice.
bool IsDaemonAbout(const Config& config, const std::filesystem::path& socket) {
  if (!FileLock::Try(socket.string() + ".lock", "").ok()) return true;
  const std::string lock = config.store.string() + ".lock";
  return ReadFile(lock).value_or("").ends_with(socket.filename().string() +
                                               MarkOf(config.enclosure)) &&
         absl::IsAlreadyExists(FileLock::Try(lock, "").status());
}

Status Start(const Config& config) {
  HONE_ASSIGN_OR_RETURN(const std::string address, SocketOfStore(config));
  const std::string socket = UnixSocketPath(address).value_or("");
  // Taking turns only spares needless starts, so a holder that is stopped is passed by.
  StatusOr<FileLock> turn;
  const auto has_turn = [&] {
    return !absl::IsAlreadyExists((turn = FileLock::Try(socket + ".start", "")).status());
  };
  Status waited = PollFor("another process to start honed", has_turn, kTurnPatience);
  if (absl::IsCancelled(waited)) return waited;
  bool listening = false;  // Asked again, a daemon might have begun to leave in between.
  const auto settled = [&] {
    listening = IsListening(socket);
    return listening || !IsDaemonAbout(config, socket);
  };
  waited = PollFor("the last honed to end", settled, kLeaverPatience);
  if (absl::IsCancelled(waited)) return waited;
  if (listening) return OkStatus();

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const UniqueFd complaints(ends[0]);
  Command command = DaemonCommand(config, address);
  command.descriptors = {-1, -1, ends[1]};
  std::packaged_task launch([command, theirs = UniqueFd(ends[1])] { return RunUnseen(command); });
  std::future<Status> launched = launch.get_future();
  std::thread(std::move(launch)).detach();
  const auto returned = [&](auto slice) {
    return launched.wait_for(slice) == std::future_status::ready;
  };
  HONE_RETURN_IF_ERROR(WaitFor([] { return "honed to start"; }, returned, kStartPatience));
  HONE_RETURN_IF_ERROR(launched.get());
  if (IsListening(socket)) return OkStatus();
  // All that it has said is there by now, but the pipe is still open.
  fcntl(complaints.get(), F_SETFL, O_NONBLOCK);
  std::string complaint(1 << 16, 0);
  complaint.resize(
      std::max<ssize_t>(read(complaints.get(), complaint.data(), complaint.size()), 0));
  absl::StripAsciiWhitespace(&complaint);
  return absl::UnavailableError(complaint.empty() ? fmt::format("see {}.log", socket) : complaint);
}

}  // namespace

Status StartDaemon(const Config& config) {
  const Status status = Start(config);
  if (status.ok() || absl::IsCancelled(status)) return status;
  return Error(Code::kUnavailable, "no daemon is running, and starting one failed: {}",
               MessageOf(status));
}

}  // namespace hone::internal
