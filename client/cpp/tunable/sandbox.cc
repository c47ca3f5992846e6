#include "client/cpp/tunable/sandbox.h"

#include <absl/cleanup/cleanup.h>
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/numbers.h"
#include "client/cpp/tunable/call_filter.h"
#include "client/cpp/tunable/write_guard.h"

namespace hone::internal {
namespace {

constexpr Seconds kLongestRehearsal{20};
constexpr Seconds kLongestBlocked{0.25};
constexpr Seconds kRetryFor{0.5};

// What the fork tells its parent, in memory that they share.
struct Ending {
  enum class Cause { kCrash, kSystemCall, kReturn };

  Cause cause = Cause::kCrash;
  int system_call = 0;
  Code code = Code::kOk;
  std::array<char, 1024> text{};  // The effect, or else the error's message.

  void Note(const StatusOr<std::string>& effect) {
    (effect.ok() ? *effect : MessageOf(effect.status())).copy(text.data(), text.size() - 1);
    code = effect.status().code();
    cause = Cause::kReturn;
  }

  StatusOr<std::string> Read() const {
    if (cause == Cause::kCrash)
      return "in a fork, it crashes, exits, writes to shared memory or reaches an argument by "
             "another name";
    if (cause == Cause::kSystemCall)
      return LastingEffect("makes the system call " + NameOfCall(system_call));
    if (code != Code::kOk) return Status(code, text.data());
    return text.data();
  }
};

// No handler of the program's runs, and a crash leaves no core file.
void EndAtFaults(Ending& ending) {
  static Ending* noted = nullptr;
  noted = &ending;
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* info, void*) {
    if (signal == SIGSEGV && WriteGuard::Lets(info->si_addr)) return;
    if (signal == SIGSYS && info->si_syscall != SYS_tgkill)  // As abort() makes.
      *noted = {Ending::Cause::kSystemCall, info->si_syscall};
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

// The runtimes would wait for workers that the fork lacks. GCC's OpenMP starts new ones if this
// thread's variables are zeros, as a new thread's are. TBB does without by itself.
void ForgetWorkers() {
  const auto is_openmp = [](std::string_view path) {
    return path.find("/libgomp") != std::string_view::npos;
  };
  for (const ByteRange range : ThreadsVariablesOf(is_openmp))
    std::memset(std::bit_cast<void*>(BeginOf(range)), 0, range.size());
  const bool has_llvms_openmp = dlsym(RTLD_DEFAULT, "kmp_set_blocktime") != nullptr;
  for (const char* name : {"openblas_set_num_threads", "MKL_Set_Num_Threads",
                           has_llvms_openmp ? "omp_set_num_threads" : ""}) {
    if (void* const set = dlsym(RTLD_DEFAULT, name)) reinterpret_cast<void (*)(int)>(set)(1);
  }
  // Or the loader would free its message in the middle of the watch.
  while (dlerror() != nullptr) continue;  // NOLINT(concurrency-mt-unsafe): the fork has one thread.
}

// What a fork's first thread is doing.
struct Wait {
  bool is_endless = false;      // It waits with no limit, and no thread is there to wake it.
  std::optional<int64_t> time;  // The fork's processor time, if it waits for a lock or a condition.
};

Wait WaitOf(pid_t child) {
  int call = -1;
  std::string limit;  // The call's fourth argument.
  std::ifstream(fmt::format("/proc/{}/syscall", child)) >> call >> limit >> limit >> limit >> limit;
  clockid_t clock = 0;
  timespec time{};
  if (call != SYS_futex || clock_getcpuclockid(child, &clock) != 0 ||
      clock_gettime(clock, &time) != 0)
    return {};
  std::error_code error;
  const std::filesystem::directory_iterator threads(fmt::format("/proc/{}/task", child), error);
  return {limit == "0x0" && std::distance(threads, {}) == 1,
          (time.tv_sec * std::nano::den) + time.tv_nsec};
}

// False if it had to be killed.
bool AwaitEnd(pid_t child) {
  const Clock::time_point began = Clock::now();
  Clock::time_point stirred = began;
  for (Wait wait; waitpid(child, nullptr, WNOHANG | __WCLONE) == 0;) {
    const Wait before = std::exchange(wait, WaitOf(child));
    const Clock::time_point now = Clock::now();
    if (!wait.time || wait.time != before.time) stirred = now;
    if ((wait.is_endless && stirred != now) || now - stirred > kLongestBlocked ||
        now - began > kLongestRehearsal) {
      kill(child, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(child, nullptr, __WCLONE));
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace

std::string LastingEffect(std::string_view deed) {
  return fmt::format(
      "it {}, which cannot be undone; wrap it in hone::Pure if that does no harm in each trial",
      deed);
}

// Unlike fork(), a bare clone sends no SIGCHLD, is hidden from wait(), and runs no handlers, of
// which OpenBLAS's hangs a busy parent. It may find any lock taken, so a fork that blocks is made
// again.
StatusOr<std::string> InSandbox(
    const std::vector<ByteRange>& writable,
    const std::function<StatusOr<std::string>(Threads& threads)>& body) {
  void* const shared =
      mmap(nullptr, sizeof(Ending), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return absl::ResourceExhaustedError("there is no memory to rehearse");
  const absl::Cleanup unmap = [&] { munmap(shared, sizeof(Ending)); };
  Ending& ending = *new (shared) Ending;

  const auto run = [&](Threads& threads) noexcept -> StatusOr<std::string> {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    mallopt(M_MXFAST, 0);  // NOLINT(concurrency-mt-unsafe): for the same reason as the trim below.
    EndAtFaults(ending);
    ForgetWorkers();
    HONE_RETURN_IF_ERROR(DetachSharedMemory(writable, ending));
    HONE_RETURN_IF_ERROR(TrapOutwardCalls());
    return body(threads);
  };
  const Clock::time_point began = Clock::now();
  while (Clock::now() - began < kRetryFor) {
    Threads threads;
    malloc_trim(0);  // Or small freed blocks would seem to be in use.
    const auto child =
        static_cast<pid_t>(syscall(SYS_clone, 0, nullptr, nullptr, nullptr, nullptr));
    if (child == 0) {
      ending.Note(run(threads));
      _exit(0);
    }
    if (child < 0) return absl::ResourceExhaustedError("the process cannot fork to rehearse");
    if (AwaitEnd(child)) return ending.Read();
  }
  return Error(
      Code::kResourceExhausted,
      "it waits for another thread, or takes over {:g} s, so Hone cannot rehearse it; wrap "
      "it in hone::Pure if it changes nothing but its arguments",
      kLongestRehearsal.count());
}

}  // namespace hone::internal
