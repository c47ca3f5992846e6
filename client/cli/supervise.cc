#include "client/cli/supervise.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/process.h"
#include "base/unique_fd.h"

namespace hone::cli {
namespace {

constexpr std::array kPassedSignals = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                       SIGUSR2, SIGALRM, SIGTSTP, SIGCONT};
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

sigset_t SetOf(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

// Linux does not say whether a signal was sent to one process, or to its whole group or job. This
// idle child can tell, since it gets only the second kind. They must be blocked when it is made.
class GroupSignalProbe {
 public:
  GroupSignalProbe() {
    std::array<int, 2> ends = {-1, -1};
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
    line_ = UniqueFd(ends[0]);
    const UniqueFd its(ends[1]);
    pid_ = fork();
    if (pid_ != 0) return;
    line_ = {};
    // A scheduler signals a job's processes one after another.
    constexpr timespec kPatience{0, 20'000'000};
    for (int signal = 0; recv(its.get(), &signal, sizeof signal, 0) > 0;) {
      const sigset_t asked = SetOf(signal);
      const bool got = sigtimedwait(&asked, nullptr, &kPatience) == signal;
      send(its.get(), &got, sizeof got, MSG_NOSIGNAL);
    }
    _exit(0);
  }

  ~GroupSignalProbe() {
    if (pid_ < 0) return;
    kill(pid_, SIGKILL);
    Reap(pid_);
  }

  GroupSignalProbe(const GroupSignalProbe&) = delete;
  GroupSignalProbe& operator=(const GroupSignalProbe&) = delete;

  bool AlsoGot(int signal) const {
    bool got = false;
    if (send(line_.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0)
      recv(line_.get(), &got, sizeof got, 0);
    return got;
  }

 private:
  UniqueFd line_;
  pid_t pid_ = -1;
};

[[noreturn]] void Become(std::vector<std::string> words, pid_t parent, const sigset_t& mask) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that cannot be passed on.
  if (getppid() != parent) _exit(kCannotRun);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int status = errno == ENOENT ? kNotFound : kCannotRun;
  fmt::print(stderr, "hone: {}\n", MessageOf(SystemError("cannot run {}", words[0])));
  _exit(status);
}

}  // namespace

int Supervise(const std::vector<std::string>& words) {
  sigset_t awaited = SetOf(SIGCHLD);
  for (const int signal : kPassedSignals) sigaddset(&awaited, signal);
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, no status is kept.
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &awaited, &before);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) Become(words, parent, before);
  int status = W_EXITCODE(kCannotRun, 0);
  if (child < 0) {
    fmt::print(stderr, "hone: {}\n", MessageOf(SystemError("cannot fork")));
    return status;
  }
  const GroupSignalProbe probe;
  while (waitpid(child, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&awaited, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    if (!probe.AlsoGot(signal)) kill(child, signal);
    if (signal == SIGTSTP) std::ignore = raise(SIGSTOP);
  }
  return status;
}

int EndAs(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);  // It would replace the command's.
  std::ignore = std::signal(signal, SIG_DFL);
  const sigset_t only = SetOf(signal);
  std::ignore = raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  return 128 + signal;  // A container's first process survives it.
}

}  // namespace hone::cli
