#include "client/cpp/tunable/sandbox.h"

#include <absl/cleanup/cleanup.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

#include "base/numbers.h"
#include "client/cpp/tunable/call_filter.h"

namespace hone::internal {
namespace {

constexpr Seconds kLongestRehearsal{60};
constexpr Seconds kLongestBlocked{0.25};

// What the fork tells its parent, in memory that they share.
struct Ending {
  enum class Cause { kCrash, kSystemCall, kReturn };

  Cause cause = Cause::kCrash;
  int system_call = 0;
  Code code = Code::kOk;
  bool is_set_up = false;
  std::array<char, 1024> text{};  // The effect, or else the error's message.

  void Note(const StatusOr<Effect>& effect) {
    (effect.ok() ? effect->what : MessageOf(effect.status())).copy(text.data(), text.size() - 1);
    code = effect.status().code();
    is_set_up = effect.ok() && effect->is_set_up;
    cause = Cause::kReturn;
  }

  StatusOr<Effect> Read() const {
    if (cause == Cause::kCrash) return Effect{"it crashes, exits or writes to shared memory"};
    if (cause == Cause::kSystemCall)
      return Effect{fmt::format("it makes the system call {}", NameOfCall(system_call))};
    if (code != Code::kOk) return Status(code, text.data());
    return Effect{text.data(), is_set_up};
  }
};

// No handler of the program's runs, and a crash leaves no core file.
void EndAtFaults(Ending& ending) {
  static Ending* noted = nullptr;
  noted = &ending;
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* info, void*) {
    if (signal == SIGSYS) *noted = {Ending::Cause::kSystemCall, info->si_syscall};
    _exit(0);
  };
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP}) {
    sigaction(signal, &action, nullptr);
    sigdelset(&blocked, signal);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

bool MakePrivate(ByteRange pages) {
  void* const place = const_cast<std::byte*>(pages.data());  // NOLINT(*-const-cast)
  void* const copy =
      mmap(nullptr, pages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return false;
  std::memcpy(copy, place, pages.size());
  return mremap(copy, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, place) == place;
}

// The pages that may be written become copies, and the others read-only.
Status DetachSharedMemory(const std::vector<ByteRange>& writable, const Ending& ending) {
  const uintptr_t page = getpagesize();
  const Mappings mappings;
  for (const Mapping& mapping : mappings.all()) {
    if (mapping.rights[1] != 'w' || mapping.rights[3] != 's' || mapping.begin == AddressOf(&ending))
      continue;
    bool done =
        mprotect(std::bit_cast<void*>(mapping.begin), mapping.end - mapping.begin, PROT_READ) == 0;
    for (const ByteRange range : writable) {
      const uintptr_t begin = std::max(BeginOf(range) & -page, mapping.begin);
      const uintptr_t end = std::min((EndOf(range) + page - 1) & -page, mapping.end);
      done = done && (begin >= end || MakePrivate(BytesAt(begin, end - begin)));
    }
    if (!done) return absl::ResourceExhaustedError("there is no room to copy its shared memory");
  }
  return OkStatus();
}

// GCC's OpenMP would wait for the team that this thread had. A new thread's variables are zeros.
void ForgetOpenMpTeam() {
  const auto is_openmp = [](std::string_view path) {
    return path.find("/libgomp") != std::string_view::npos;
  };
  for (const ByteRange range : ThreadsVariablesOf(is_openmp))
    std::memset(std::bit_cast<void*>(BeginOf(range)), 0, range.size());
}

// Its processor time, if its first thread waits for a lock or a condition.
std::optional<int64_t> TimeIfBlocked(pid_t child) {
  int call = -1;
  std::ifstream(fmt::format("/proc/{}/syscall", child)) >> call;
  clockid_t clock = 0;
  timespec time{};
  if (call != SYS_futex || clock_getcpuclockid(child, &clock) != 0 ||
      clock_gettime(clock, &time) != 0)
    return std::nullopt;
  return (time.tv_sec * std::nano::den) + time.tv_nsec;
}

// False if it had to be killed.
bool AwaitEnd(pid_t child) {
  const Clock::time_point began = Clock::now();
  Clock::time_point stirred = began;
  for (std::optional<int64_t> time; waitpid(child, nullptr, WNOHANG) == 0;) {
    const std::optional<int64_t> before = std::exchange(time, TimeIfBlocked(child));
    const Clock::time_point now = Clock::now();
    if (!time || time != before) stirred = now;
    if (now - stirred > kLongestBlocked || now - began > kLongestRehearsal) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace

StatusOr<Effect> InSandbox(const std::vector<ByteRange>& writable,
                           const std::function<StatusOr<Effect>(Threads& threads)>& body) {
  void* const shared =
      mmap(nullptr, sizeof(Ending), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return absl::ResourceExhaustedError("there is no memory to rehearse");
  const absl::Cleanup unmap = [&] { munmap(shared, sizeof(Ending)); };
  Ending& ending = *new (shared) Ending;

  Threads threads;
  const auto run = [&]() noexcept -> StatusOr<Effect> {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    EndAtFaults(ending);
    threads.KeepStacks();
    ForgetOpenMpTeam();
    HONE_RETURN_IF_ERROR(DetachSharedMemory(writable, ending));
    HONE_RETURN_IF_ERROR(TrapOutwardCalls());
    return body(threads);
  };
  const pid_t child = fork();
  if (child == 0) {
    ending.Note(run());
    _exit(0);
  }
  if (child < 0) return absl::ResourceExhaustedError("the process cannot fork to rehearse");
  if (AwaitEnd(child)) return ending.Read();
  return absl::ResourceExhaustedError(
      "a candidate waits for another thread, or takes a minute, so Hone cannot rehearse it; wrap "
      "it in hone::Pure if it changes nothing but its arguments");
}

}  // namespace hone::internal
