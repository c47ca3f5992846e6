#include "client/cpp/tunable/call_spy.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <atomic>
#include <map>

#include "base/loaded_code.h"
#include "client/cpp/tunable/runtimes.h"

namespace hone::internal {
namespace {

// All of these take integers and pointers, so one signature passes on any of their calls.
using Word = intptr_t;
using AnyFunction = Word (*)(Word, Word, Word, Word);

enum class Kind {
  kChangesState,
  kFindsState,      // If it returns something.
  kContinuesState,  // If its first argument is null.
  kStartsThread,
  kOpensFirst,  // These two say which argument is the path.
  kOpensSecond,
};

struct Spied {
  const char* name;
  Kind kind = Kind::kChangesState;
};

// clang-format off
constexpr auto kSpied = std::to_array<Spied>({
    {"setenv"}, {"putenv"}, {"unsetenv"}, {"pthread_setspecific"}, {"tss_set"},
    {"pthread_getspecific", Kind::kFindsState}, {"tss_get", Kind::kFindsState},
    {"strtok", Kind::kContinuesState}, {"pthread_create", Kind::kStartsThread},
    {"open", Kind::kOpensFirst}, {"open64", Kind::kOpensFirst}, {"__open_2", Kind::kOpensFirst},
    {"fopen", Kind::kOpensFirst}, {"fopen64", Kind::kOpensFirst},
    {"openat", Kind::kOpensSecond}, {"openat64", Kind::kOpensSecond}});
// clang-format on

struct Spies {
  static Spies& Get() {
    static Spies spies;
    return spies;
  }

  std::array<void*, kSpied.size()> originals{};
  std::atomic<const char*> keeps_state = "";
  std::atomic<bool> starts_thread = false;
};

// What is read from a pipe or a terminal is gone, also for the parent. Linux's memory devices, such
// as /dev/urandom, have no end.
bool IsDrainedByReading(int folder, const char* path) {
  constexpr unsigned kMemoryDevices = 1;
  struct stat file{};
  return fstatat(folder, path, &file, 0) == 0 &&
         (S_ISFIFO(file.st_mode) ||
          (S_ISCHR(file.st_mode) && major(file.st_rdev) != kMemoryDevices));
}

template <size_t kIndex>
Word NoteCall(Word a, Word b, Word c, Word d) {
  constexpr Kind kKind = kSpied[kIndex].kind;
  Spies& spies = Spies::Get();
  bool keeps_state = kKind == Kind::kChangesState || (kKind == Kind::kContinuesState && a == 0);
  if constexpr (kKind == Kind::kOpensFirst || kKind == Kind::kOpensSecond) {
    Word& path = kKind == Kind::kOpensFirst ? a : b;
    keeps_state = IsDrainedByReading(kKind == Kind::kOpensFirst ? AT_FDCWD : static_cast<int>(a),
                                     std::bit_cast<const char*>(path));
    if (keeps_state) path = std::bit_cast<Word>(+"");  // So that the call fails.
  }
  const Word result = reinterpret_cast<AnyFunction>(spies.originals[kIndex])(a, b, c, d);
  if (keeps_state || (kKind == Kind::kFindsState && result != 0))
    spies.keeps_state = kSpied[kIndex].name;
  if (kKind == Kind::kStartsThread) spies.starts_thread = true;
  return result;
}

template <size_t... kIndex>
std::map<std::string_view, void*> Notetakers(std::index_sequence<kIndex...>) {
  Spies::Get().originals = {dlsym(RTLD_NEXT, kSpied[kIndex].name)...};
  return {{kSpied[kIndex].name, reinterpret_cast<void*>(&NoteCall<kIndex>)}...};
}

// The C++ library makes such calls on the program's behalf.
bool IsSpiedOn(std::string_view path) { return OwnerOf(path) <= Owner::kStandardLibrary; }

}  // namespace

void SpyOnCalls() {
  RedirectImports(IsSpiedOn, Notetakers(std::make_index_sequence<kSpied.size()>()));
}

SpiedCalls TakeSpiedCalls() {
  return {Spies::Get().keeps_state.exchange(""), Spies::Get().starts_thread.exchange(false)};
}

}  // namespace hone::internal
