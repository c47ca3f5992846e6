// Linked into each program of a sanitized build, since workers get no environment.

// NOLINTBEGIN: the sanitizers look for these names.
extern "C" {

// Tests crash candidates on purpose, and expect to see the signal.
const char* __asan_default_options() {
  return "handle_segv=0:allocator_may_return_null=1:log_path=" HONE_REPORTS;
}

const char* __ubsan_default_options() { return "print_stacktrace=1:log_path=" HONE_REPORTS; }

const char* __tsan_default_options() { return "log_path=" HONE_REPORTS; }
}
// NOLINTEND
