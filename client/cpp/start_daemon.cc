#include "client/cpp/start_daemon.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <array>

#include "base/file_lock.h"
#include "base/shared_library.h"
#include "base/unix_socket.h"
#include "client/cpp/waiting.h"
#include "kernels/launch/gpus.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kTurnPatience{30};
constexpr Seconds kLeaverPatience{5};
constexpr Seconds kStartPatience{150};  // The daemon gives its devices two minutes.

// Beside this program or this library, or else on PATH.
fs::path FindProgram(const Config& config) {
  if (!config.program.empty()) return config.program;
  for (const fs::path& folder : OwnFolders()) {
    if (access((folder / "honed").c_str(), X_OK) == 0) return folder / "honed";
  }
  return "honed";
}

// The daemon will serve all of this user's processes, so it takes neither this one's view of the
// GPUs, nor its level and numerics, which travel with each request. The store is node-local
// already.
Command CommandFor(const Config& config, const std::string& address) {
  Command command{.program = FindProgram(config),
                  .arguments = {"honed", "--background", "--listen", address, "--store",
                                config.store, "--level", "balanced"},
                  .descriptors = {}};
  const auto set = [&](std::string_view name, const auto& value) {
    command.arguments.insert(command.arguments.end(), {"--set", fmt::format("{}={}", name, value)});
  };
  set("gpu.precision_mode", "fp32");
  set("gpu.max_error", Config().max_error);
  set("gpu.enable_mixed_precision", true);
  set("gpu.enable_tensor_cores", true);
  set("cache.disable_cache", config.disable_cache);
  set("cache.on_network", false);
  if (!config.fleet_folder.empty()) set("fleet.folder", config.fleet_folder.string());
  if (!config.file.empty())
    command.arguments.insert(command.arguments.end(), {"--config", config.file});
  command.variables.erase("CUDA_VISIBLE_DEVICES");
  // cuDNN's best engine is often not its first, and the others mean nothing to another version.
  if (const auto folder = SharedLibrary::FolderOf(kCudnnFile)) {
    std::string& path = command.variables["LD_LIBRARY_PATH"];
    path = folder->string() + (path.empty() ? "" : ":" + path);
  }
  return command;
}

Status Start(const Config& config, const std::string& address) {
  const std::string socket = UnixSocketPath(address).value_or("");
  // Taking turns only spares needless starts, so a holder that is stopped is passed by.
  StatusOr<FileLock> turn;
  const auto has_turn = [&] {
    return !absl::IsAlreadyExists((turn = FileLock::Try(socket + ".start", "")).status());
  };
  Status waited = PollFor("another process to start honed", has_turn, kTurnPatience);
  if (absl::IsCancelled(waited)) return waited;
  // A daemon that is on its way out has closed its socket, but holds this until it has gone.
  const auto settled = [&] {
    return IsListening(socket) || FileLock::Try(socket + ".lock", "").ok();
  };
  waited = PollFor("the last honed to end", settled, kLeaverPatience);
  if (absl::IsCancelled(waited)) return waited;
  if (IsListening(socket)) return OkStatus();

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const UniqueFd complaints(ends[0]);
  UniqueFd theirs(ends[1]);
  Command command = CommandFor(config, address);
  command.descriptors = {-1, -1, theirs.get()};
  HONE_ASSIGN_OR_RETURN(const pid_t pid, Spawn(command));
  theirs = {};
  const auto returned = [&] { return waitpid(pid, nullptr, WNOHANG) != 0; };
  HONE_RETURN_IF_ERROR(PollFor("honed to start", returned, kStartPatience));
  if (IsListening(socket)) return OkStatus();
  // All that it has said is there by now, and a child that we have forked may keep the pipe open.
  fcntl(complaints.get(), F_SETFL, O_NONBLOCK);
  std::string complaint(1 << 16, 0);
  complaint.resize(
      std::max<ssize_t>(read(complaints.get(), complaint.data(), complaint.size()), 0));
  absl::StripAsciiWhitespace(&complaint);
  return absl::UnavailableError(complaint.empty() ? fmt::format("see {}.log", socket) : complaint);
}

}  // namespace

Status StartDaemon(const Config& config, const std::string& address) {
  const Status status = Start(config, address);
  if (status.ok() || absl::IsCancelled(status)) return status;
  return Error(Code::kUnavailable, "no daemon is running, and starting one failed: {}",
               MessageOf(status));
}

}  // namespace hone
