#include "base/process.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/unique_fd.h"

namespace hone {
namespace {

std::vector<char*> NullTerminated(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Variables EnvironmentVariables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

std::vector<int> DescriptorsFrom(int first) {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int descriptor = std::stoi(entry.path().filename());
    if (descriptor >= first) descriptors.push_back(descriptor);
  }
  return descriptors;
}

StatusOr<pid_t> Spawn(const Command& command) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Sources are first copied above every target, so that no dup2 overwrites a later one's source.
  const int count = static_cast<int>(command.descriptors.size());
  std::vector<UniqueFd> sources;
  for (int target = 0; target < count; ++target) {
    if (command.descriptors[target] < 0) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    } else {
      sources.emplace_back(fcntl(command.descriptors[target], F_DUPFD_CLOEXEC, count));
      posix_spawn_file_actions_adddup2(&actions, sources.back().get(), target);
    }
  }
#if __GLIBC_PREREQ(2, 34)
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
#else
  for (const int other : DescriptorsFrom(count)) posix_spawn_file_actions_addclose(&actions, other);
#endif

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  constexpr short kSignals = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  posix_spawnattr_setflags(&attributes,
                           command.own_session ? short{kSignals | POSIX_SPAWN_SETSID} : kSignals);

  std::vector<std::string> assignments;
  assignments.reserve(command.variables.size());
  for (const auto& [name, value] : command.variables) {
    assignments.push_back(fmt::format("{}={}", name, value));
  }
  pid_t pid = 0;
  errno =
      posix_spawnp(&pid, command.program.c_str(), &actions, &attributes,
                   NullTerminated(command.arguments).data(), NullTerminated(assignments).data());
  if (errno != 0) return SystemError("cannot start {}", command.program.string());
  return pid;
}

// Its parent is a bare clone, whose own end sends no signal. That stands in for this thread, which
// Linux holds meanwhile.
Status RunUnseen(const Command& command) {
  Status status;
  auto run = [&] {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // Or it would keep a finished program's files open.
    const StatusOr<pid_t> child = Spawn(command);
    if (child.ok()) Reap(*child);
    status = child.status();
  };
  const auto stand_in = [](void* work) -> int {
    (*static_cast<decltype(&run)>(work))();
    _exit(0);
  };
  std::vector<std::max_align_t> stack(8192);
  sigset_t all;
  sigset_t blocked;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &blocked);
  const absl::Cleanup unblock = [&] { pthread_sigmask(SIG_SETMASK, &blocked, nullptr); };
  const pid_t pid =
      clone(stand_in, stack.data() + stack.size(), CLONE_VM | CLONE_FILES | CLONE_VFORK, &run);
  if (pid < 0) return SystemError("cannot start {}", command.program.string());
  waitpid(pid, nullptr, __WCLONE);
  return status;
}

int Reap(pid_t pid) {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return status;
}

}  // namespace hone
