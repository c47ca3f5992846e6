#include "server/worker/pool.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "base/process.h"
#include "server/worker/channel.h"

namespace hone {
namespace {

Status DeathOf(int status) {
  if (!WIFSIGNALED(status)) {
    return Error(Code::kInternal, "it ended its process with status {}", WEXITSTATUS(status));
  }
  const int signal = WTERMSIG(status);
  const bool outside =
      signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
  return Error(outside ? Code::kAborted : Code::kInternal, "its process ended on signal {} ({})",
               signal, strsignal(signal));
}

}  // namespace

Worker::Worker(pid_t pid, UniqueFd channel, const Event& stopping, std::atomic<int64_t>& census)
    : pid_(pid), channel_(std::move(channel)), stopping_(stopping), census_(census) {
  ++census_;
}

Worker::~Worker() {
  if (pid_ != 0) Kill();
}

StatusOr<worker::Reply> Worker::Call(const worker::Request& request, Seconds deadline, int attached,
                                     Brake* brake) {
  if (pid_ == 0) return absl::AbortedError("its process has ended");
  if (!Send(channel_.get(), request, attached).ok()) return DeathOf(Kill());

  const Brake::Hold stoppable = brake != nullptr ? brake->Attach(pid_) : nullptr;
  const auto running_time = [&]() -> Seconds {
    return Clock::now().time_since_epoch() - (brake != nullptr ? brake->applied_for() : Seconds());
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
  HONE_RETURN_IF_ERROR(Status(static_cast<Code>(reply.code()), reply.message()));
  return reply;
}

bool Worker::alive() const {
  pollfd hangup{.fd = channel_.get(), .events = POLLRDHUP, .revents = 0};
  return pid_ != 0 && poll(&hangup, 1, 0) == 0;
}

// A process that is already ending keeps its own status.
int Worker::Kill() {
  kill(pid_, SIGKILL);
  --census_;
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
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("cannot start a worker");
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  // This very program, even if its file has been replaced since the daemon started.
  HONE_ASSIGN_OR_RETURN(const pid_t pid,
                        Spawn({.program = "/proc/self/exe",
                               .arguments = {"honed", std::string(kWorkerFlag), role},
                               .descriptors = {-1, STDERR_FILENO, STDERR_FILENO, theirs.get()}}));
  return std::make_unique<Worker>(pid, std::move(ours), stopping_, census_);
}

void WorkerPool::GiveBack(const std::string& role, std::unique_ptr<Worker> worker) {
  const std::lock_guard lock(mutex_);
  idle_.emplace(role, Idle{.worker = std::move(worker), .since = Clock::now()});
}

StatusOr<worker::Reply> WorkerPool::Call(const std::string& role, const worker::Request& request,
                                         Seconds deadline, int attached, Brake* brake) {
  StatusOr<worker::Reply> reply;
  for (int attempt = 0; attempt < 2; ++attempt) {
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, Take(role));
    reply = worker->Call(request, deadline, attached, brake);
    // After a fault, a CUDA context is of no more use.
    if (worker->alive() && !absl::IsInternal(reply.status())) GiveBack(role, std::move(worker));
    if (!absl::IsAborted(reply.status())) break;
  }
  return reply;
}

void WorkerPool::RetireIdle(Seconds age) {
  std::vector<std::unique_ptr<Worker>> retired;  // Reaped outside the lock.
  const std::lock_guard lock(mutex_);
  for (auto& [role, idle] : idle_) {
    if (Clock::now() - idle.since >= age) retired.push_back(std::move(idle.worker));
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.second.worker == nullptr; });
}

}  // namespace hone
