#include "client/cpp/tunable/call_filter.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>

namespace hone::internal {
namespace {

// These act on the calling process alone, or only ask.
constexpr const char* kInwardCalls =
    "access arch_prctl brk clock_getres clock_gettime clock_nanosleep exit exit_group faccessat "
    "faccessat2 fstat fstatfs futex get_mempolicy getcpu getcwd getegid geteuid getgid getpid "
    "getppid getrandom getrlimit getrusage gettid gettimeofday getuid lstat madvise mbind "
    "membarrier mincore mlock mprotect mremap munlock munmap nanosleep newfstatat pread64 preadv "
    "readlink readlinkat restart_syscall rseq rt_sigprocmask rt_sigreturn sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getparam sched_getscheduler sched_yield "
    "set_robust_list sigaltstack stat statfs statx sysinfo time times uname";

// An open file's position is shared with the parent, so these need a file that was opened since.
// Of those, only a pipe can be written. Sanitizers probe memory through one.
constexpr const char* kCallsOnOwnFiles =
    "close fadvise64 fcntl getdents64 ioctl lseek read readv write";

// Fills the gaps between the open descriptors, so that new ones have this number or a higher one.
int FirstNewDescriptor() {
  int highest = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    highest = std::max(highest, std::stoi(entry.path().filename()));
  for (int fd = 0; 0 <= fd && fd < highest;) fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
  return highest + 1;
}

scmp_arg_cmp Lacks(unsigned argument, uint64_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, bits, 0};
}

}  // namespace

Status TrapOutwardCalls() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_TRAP),
                                                                 seccomp_release);
  // A rule that cannot be added, as for a call that this machine lacks, only makes it stricter.
  const auto allow = [&](const char* names, std::initializer_list<scmp_arg_cmp> when = {}) {
    for (const auto name : absl::StrSplit(names, ' ')) {
      seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW,
                             seccomp_syscall_resolve_name(std::string(name).c_str()), when.size(),
                             when.begin());
    }
  };
  constexpr uint64_t kMayWrite = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
  allow(kInwardCalls);
  allow("pipe pipe2");
  allow(kCallsOnOwnFiles, {{0, SCMP_CMP_GE, static_cast<uint64_t>(FirstNewDescriptor()), 0}});
  allow("open", {Lacks(1, kMayWrite)});
  allow("openat", {Lacks(2, kMayWrite)});
  allow("mmap", {Lacks(2, PROT_WRITE)});
  allow("mmap", {Lacks(3, MAP_SHARED)});
  allow("prlimit64", {{2, SCMP_CMP_EQ, 0, 0}});
  allow("rt_sigaction", {{1, SCMP_CMP_EQ, 0, 0}});
  // A thread's start needs these. glibc falls back on `clone`, whose flags a filter can read.
  for (const uint64_t glibcs_signal : {__SIGRTMIN, __SIGRTMIN + 1})
    allow("rt_sigaction", {{0, SCMP_CMP_EQ, glibcs_signal, 0}});
  allow("prctl", {{0, SCMP_CMP_EQ, PR_SET_NAME, 0}});
  const scmp_arg_cmp names_a_thread = {0, SCMP_CMP_NE, 0, 0};
  seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(0), SCMP_SYS(sched_setaffinity), 1,
                         &names_a_thread);
  allow("clone", {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
  seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
  if (seccomp_load(filter.get()) == 0) return OkStatus();
  return absl::FailedPreconditionError(
      "Hone cannot rehearse without seccomp; wrap each candidate in hone::Pure if it changes "
      "nothing but its arguments");
}

std::string NameOfCall(int number) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number), std::free);
  return name ? name.get() : std::to_string(number);
}

}  // namespace hone::internal
