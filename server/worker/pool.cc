#include "server/worker/pool.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <ranges>

#include "base/process.h"
#include "server/worker/channel.h"
#include "server/worker/confinement.h"
#include "tuning/verdict/select.h"

namespace hone::server {
namespace {

constexpr const char* kUnharmed = "hone/unharmed";
constexpr const char* kToldToEnd = "hone/told-to-end";

StatusOr<std::filesystem::path> NewFolder() {
  std::error_code error;
  const std::filesystem::path temporary = std::filesystem::temp_directory_path(error);
  std::string pattern =
      std::filesystem::absolute(error ? "/tmp" : temporary, error) / "hone-worker-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) return SystemError("cannot create {}", pattern);
  return pattern;
}

Status DeathOf(int status) {
  if (!WIFSIGNALED(status)) {
    return Error(Code::kInternal, "it ended its process with status {}", WEXITSTATUS(status));
  }
  const int signal = WTERMSIG(status);
  const bool told = signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  Status death = Error(told || signal == SIGKILL ? Code::kAborted : Code::kInternal,
                       "its process ended on signal {} ({})", signal, strsignal(signal));
  if (told) death.SetPayload(kToldToEnd, {});
  return death;
}

}  // namespace

bool LeftUnharmed(const Status& failure) { return failure.GetPayload(kUnharmed).has_value(); }

bool WasToldToEnd(const Status& failure) { return failure.GetPayload(kToldToEnd).has_value(); }

void Census::Enter(pid_t worker, const std::string& device) {
  const std::lock_guard lock(mutex_);
  devices_[worker] = device;
}

void Census::Leave(pid_t worker) {
  const std::lock_guard lock(mutex_);
  devices_.erase(worker);
}

int64_t Census::All() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(devices_);
}

int64_t Census::On(const std::string& device) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(std::views::values(devices_), device);
}

Worker::Worker(pid_t pid, UniqueFd channel, std::filesystem::path folder, const Event& stopping,
               Census& census)
    : pid_(pid),
      channel_(std::move(channel)),
      folder_(std::move(folder)),
      stopping_(stopping),
      census_(census) {
  census_.Enter(pid_, "");
}

Worker::~Worker() {
  if (pid_ != 0) Kill();
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

StatusOr<worker::Reply> Worker::Call(const worker::Request& request, Seconds deadline, int attached,
                                     ProcessPauser* pauser) {
  if (pid_ == 0) return absl::AbortedError("its process has ended");
  if (!request.device().empty()) census_.Enter(pid_, request.device());
  if (!Send(channel_.get(), request, attached).ok()) return DeathOf(Kill());

  const ProcessPauser::Hold stoppable = pauser != nullptr ? pauser->Attach(pid_) : nullptr;
  const auto running_time = [&]() -> Seconds {
    return Clock::now().time_since_epoch() - (pauser != nullptr ? pauser->paused_for() : Seconds());
  };
  std::array<pollfd, 2> events = {{{channel_.get(), POLLIN, 0}, {stopping_.fd(), POLLIN, 0}}};
  for (const Seconds end = running_time() + deadline; running_time() < end;) {
    const auto milliseconds =
        static_cast<int>(std::clamp((end - running_time()).count() * 1e3, 1.0, 2e9));
    if (poll(events.data(), events.size(), milliseconds) > 0) break;
  }
  if (events[0].revents == 0 || events[1].revents != 0) {
    Kill();
    if (events[1].revents != 0) return Stopping();
    return Error(Code::kDeadlineExceeded, "it was killed after {:g} s", deadline.count());
  }

  worker::Reply reply;
  if (!Receive(channel_.get(), reply).ok()) return DeathOf(Kill());
  Status status(static_cast<Code>(reply.code()), reply.message());
  if (reply.unharmed()) status.SetPayload(kUnharmed, {});
  HONE_RETURN_IF_ERROR(status);
  return reply;
}

bool Worker::alive() const {
  pollfd hangup{.fd = channel_.get(), .events = POLLRDHUP, .revents = 0};
  return pid_ != 0 && poll(&hangup, 1, 0) == 0;
}

// A process that is already ending keeps its own status.
int Worker::Kill() {
  killpg(pid_, SIGKILL);
  census_.Leave(pid_);
  return Reap(std::exchange(pid_, 0));
}

StatusOr<std::unique_ptr<Worker>> WorkerPool::Take(const std::string& role) {
  if (stopping_.IsSet()) return Stopping();
  {
    const std::lock_guard lock(mutex_);
    while (auto idle = idle_.extract(role)) {
      if (idle.mapped().worker->alive()) return std::move(idle.mapped().worker);
    }
  }
  return Start(role);
}

StatusOr<std::unique_ptr<Worker>> WorkerPool::Start(const std::string& role) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("cannot start a worker");
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  // This very program, even if its file has been replaced since the daemon started.
  Command command{.program = "/proc/self/exe",
                  .arguments = {"honed", std::string(kWorkerFlag), role},
                  .descriptors = {-1, STDERR_FILENO, STDERR_FILENO, theirs.get()}};
  // These can hold secrets.
  std::erase_if(command.variables, [](const auto& variable) {
    return variable.first.starts_with("HONE_") || variable.first.starts_with("PG");
  });
  worker::Confinement confinement = confinement_;
  if (role.ends_with(kConfined)) {
    HONE_ASSIGN_OR_RETURN(*confinement.mutable_folder(), NewFolder());
    command.variables = ConfinedVariables(confinement.folder());
    command.descriptors[STDOUT_FILENO] = -1;  // What candidates print would swamp the log.
    HONE_RETURN_IF_ERROR(Send(ours.get(), confinement));
  }
  if (const std::lock_guard lock(mutex_); isolated_.contains(GpuIdIn(role)))
    command.variables["CUDA_VISIBLE_DEVICES"] = GpuIdIn(role);
  const StatusOr<pid_t> pid = Spawn(command);
  if (!pid.ok()) rmdir(confinement.folder().c_str());
  HONE_RETURN_IF_ERROR(pid.status());
  return std::make_unique<Worker>(*pid, std::move(ours), confinement.folder(), stopping_, census_);
}

void WorkerPool::GiveBack(const std::string& role, std::unique_ptr<Worker> worker) {
  const std::lock_guard lock(mutex_);
  idle_.emplace(role, Idle{.worker = std::move(worker), .since = Clock::now()});
}

void WorkerPool::Isolate(const std::string& gpu) {
  const std::lock_guard lock(mutex_);
  isolated_.insert(gpu);
}

bool WorkerPool::HasIdle(const std::string& role) {
  const std::lock_guard lock(mutex_);
  return idle_.contains(role);
}

StatusOr<worker::Reply> WorkerPool::Call(const std::string& role, const worker::Request& request,
                                         Seconds deadline, int attached, ProcessPauser* pauser) {
  StatusOr<worker::Reply> reply;
  for (int attempt = 0; attempt < 2; ++attempt) {
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, Take(role));
    reply = worker->Call(request, deadline, attached, pauser);
    // After a fault, a CUDA context is of no more use.
    if (reply.ok() || (worker->alive() && !absl::IsInternal(reply.status())))
      GiveBack(role, std::move(worker));
    if (!absl::IsAborted(reply.status())) break;
  }
  return reply;
}

void WorkerPool::Retire(const std::string& role) {
  std::multimap<std::string, Idle> retired;  // Reaped outside the lock.
  const std::lock_guard lock(mutex_);
  while (auto idle = idle_.extract(role)) retired.insert(std::move(idle));
}

void WorkerPool::RetireIdle(Seconds age) {
  std::vector<std::unique_ptr<Worker>> retired;  // Reaped outside the lock.
  const std::lock_guard lock(mutex_);
  for (auto& [role, idle] : idle_) {
    if (Clock::now() - idle.since >= age) retired.push_back(std::move(idle.worker));
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.second.worker == nullptr; });
}

}  // namespace hone::server
