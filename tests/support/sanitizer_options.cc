// Linked into each program of a sanitized build, since workers get no environment.

#include <sys/prctl.h>

// NOLINTBEGIN: the sanitizers look for these names.
extern "C" {

// Tests crash candidates on purpose, and expect to see the signal. SIGILL is UBSan's.
const char* __asan_default_options() {
  return "handle_segv=0:handle_sigill=1:allocator_may_return_null=1:log_path=" HONE_REPORTS;
}

// Looking for leaks takes ptrace, which a confined worker lacks.
int __lsan_is_turned_off() { return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); }

const char* __ubsan_default_options() { return "print_stacktrace=1:log_path=" HONE_REPORTS; }

const char* __tsan_default_options() { return "log_path=" HONE_REPORTS; }
}
// NOLINTEND
