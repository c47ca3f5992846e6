#include "client/cpp/tunable/call_spy.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <map>

#include "base/loaded_code.h"
#include "client/cpp/tunable/runtimes.h"

namespace hone::internal {
namespace {

// All of these take integers and pointers, so one signature passes on any of their calls.
using Word = intptr_t;
using AnyFunction = Word (*)(Word, Word, Word, Word);

enum class Purpose {
  kChangesState,
  kFindsState,      // If it returns something.
  kContinuesState,  // If its first argument is null.
  kSetsLocale,      // If its second argument is not.
  kStartsThread,
  kBeginsSetUp,  // If it returns something.
  kEndsSetUp,
  kCrashes,     // After it has printed, which would pass for its effect.
  kOpensFirst,  // These two say which argument is the path.
  kOpensSecond,
};

struct Spied {
  const char* name;
  Purpose purpose = Purpose::kChangesState;
};

// clang-format off
constexpr auto kSpied = std::to_array<Spied>({
    {"setenv"}, {"putenv"}, {"unsetenv"}, {"pthread_setspecific"}, {"tss_set"}, {"mallopt"},
    {"omp_set_num_threads"}, {"omp_set_dynamic"}, {"omp_set_nested"}, {"omp_set_schedule"},
    {"omp_set_max_active_levels"}, {"openblas_set_num_threads"}, {"MKL_Set_Num_Threads"},
    {"pthread_getspecific", Purpose::kFindsState}, {"tss_get", Purpose::kFindsState},
    {"strtok", Purpose::kContinuesState}, {"setlocale", Purpose::kSetsLocale},
    {"pthread_create", Purpose::kStartsThread}, {"__cxa_guard_acquire", Purpose::kBeginsSetUp},
    {"__cxa_guard_release", Purpose::kEndsSetUp}, {"__cxa_guard_abort", Purpose::kEndsSetUp},
    {"open", Purpose::kOpensFirst}, {"open64", Purpose::kOpensFirst}, {"__open_2", Purpose::kOpensFirst},
    {"fopen", Purpose::kOpensFirst}, {"fopen64", Purpose::kOpensFirst},
    {"openat", Purpose::kOpensSecond}, {"openat64", Purpose::kOpensSecond},
    {"__assert_fail", Purpose::kCrashes}});
// clang-format on

// It needs no initialisation, which would be spied on.
struct Spies {
  static Spies& Get() {
    static constinit Spies spies;
    return spies;
  }

  std::array<void*, kSpied.size()> originals{};
  std::atomic<CallListener*> listener = nullptr;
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

// A function that lies beyond dlsym's sight has its effect noted, and is not called.
template <size_t kIndex>
Word NoteCall(Word a, Word b, Word c, Word d) {
  using enum Purpose;
  constexpr Purpose kPurpose = kSpied[kIndex].purpose;
  const auto original = reinterpret_cast<AnyFunction>(Spies::Get().originals[kIndex]);
  CallListener* const listener = Spies::Get().listener;
  if (listener == nullptr) return original(a, b, c, d);

  bool is_hidden = kPurpose == kChangesState || (kPurpose == kContinuesState && a == 0) ||
                   (kPurpose == kSetsLocale && b != 0);
  if constexpr (kPurpose == kOpensFirst || kPurpose == kOpensSecond) {
    Word& path = kPurpose == kOpensFirst ? a : b;
    is_hidden = IsDrainedByReading(kPurpose == kOpensFirst ? AT_FDCWD : static_cast<int>(a),
                                   std::bit_cast<const char*>(path));
    if (is_hidden) path = std::bit_cast<Word>(+"");  // So that the call fails.
  }
  if (kPurpose == kCrashes) std::abort();
  if (kPurpose == kStartsThread) listener->OnNewThread();
  if (kPurpose == kBeginsSetUp) listener->OnSetUpBegin();
  const Word result = original != nullptr ? original(a, b, c, d) : 0;
  if (kPurpose == kEndsSetUp || (kPurpose == kBeginsSetUp && static_cast<int>(result) == 0))
    listener->OnSetUpEnd();
  if (is_hidden || (kPurpose == kFindsState && result != 0))
    listener->OnHiddenState(kSpied[kIndex].name);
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

void SpyOnCalls(CallListener* listener) {
  if (listener != nullptr)
    RedirectImports(IsSpiedOn, Notetakers(std::make_index_sequence<kSpied.size()>()));
  Spies::Get().listener = listener;
}

}  // namespace hone::internal
