#include "client/cpp/tunable/call_spy.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>

#include "base/fork_safe_mutex.h"
#include "base/loaded_code.h"
#include "client/cpp/tunable/runtimes.h"

namespace hone::internal {
namespace {

// All of these take integers and pointers, so one signature passes on any of their calls.
using Word = intptr_t;
using Words = std::array<Word, 6>;
using AnyFunction = Word (*)(Word, Word, Word, Word, Word, Word);

bool Succeeds(const Words&, Word result) { return static_cast<int>(result) >= 0; }

template <size_t kPosition>
bool MayCreate(const Words& arguments, Word result) {
  return (arguments[kPosition] & O_CREAT) != 0 && Succeeds(arguments, result);
}

bool FindsValue(const Words&, Word result) { return result != 0; }

bool Continues(const Words& arguments, Word) { return arguments[0] == 0; }

bool MapsToWrite(const Words& arguments, Word) {
  return (arguments[2] & PROT_WRITE) != 0 &&
         (arguments[3] & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_SHARED;
}

bool OpensToWrite(const Words& arguments, Word result) {
  return result != 0 && *std::bit_cast<const char*>(arguments[1]) != 'r';
}

bool Drains(const Words& arguments, Word result) {
  struct stat file{};
  return result > 0 && fstat(static_cast<int>(arguments[0]), &file) == 0 &&
         (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode));
}

struct Spied {
  const char* name;
  bool (*has_effect)(const Words& arguments, Word result) = Succeeds;
};

// clang-format off
constexpr auto kSpied = std::to_array<Spied>({
    {"open", MayCreate<1>}, {"open64", MayCreate<1>}, {"openat", MayCreate<2>},
    {"openat64", MayCreate<2>}, {"fopen", OpensToWrite}, {"fopen64", OpensToWrite}, {"creat"},
    {"remove"}, {"unlink"}, {"unlinkat"}, {"mkdir"}, {"mkdirat"}, {"rmdir"}, {"rename"},
    {"renameat"}, {"link"}, {"symlink"}, {"truncate"}, {"ftruncate"},
    {"read", Drains}, {"__read_chk", Drains}, {"recv"}, {"__recv_chk"}, {"recvfrom"}, {"recvmsg"},
    {"connect"}, {"send"}, {"sendto"}, {"sendmsg"}, {"system"}, {"fork"}, {"kill"},
    {"setenv"}, {"putenv"}, {"unsetenv"},
    {"pthread_getspecific", FindsValue}, {"pthread_setspecific"},
    {"tss_get", FindsValue}, {"tss_set"},
    {"mmap", MapsToWrite}, {"mmap64", MapsToWrite}, {"strtok", Continues}});
// clang-format on

struct Spies {
  static Spies& Get() {
    static auto* const kSpies = new Spies;
    return *kSpies;
  }

  Spies() {
    for (const Spied& spied : kSpied) originals[spied.name] = dlsym(RTLD_NEXT, spied.name);
  }

  std::map<std::string_view, void*> originals;
  std::atomic<uint64_t> calls = 0;
  std::atomic<const char*> last = "";
  ForkSafeMutex mutex;
  int count = 0;  // Guarded by mutex.
};

template <size_t kIndex>
Word CountCall(Word a, Word b, Word c, Word d, Word e, Word f) {
  constexpr Spied kCalled = kSpied[kIndex];
  Spies& spies = Spies::Get();
  const Word result =
      reinterpret_cast<AnyFunction>(spies.originals.at(kCalled.name))(a, b, c, d, e, f);
  if (kCalled.has_effect({a, b, c, d, e, f}, result)) {
    spies.last = kCalled.name;
    ++spies.calls;
  }
  return result;
}

template <size_t... kIndex>
std::map<std::string_view, void*> Counters(std::index_sequence<kIndex...>) {
  return {{kSpied[kIndex].name, reinterpret_cast<void*>(&CountCall<kIndex>)}...};
}

// The C++ library makes such calls on the program's behalf.
bool IsSpiedOn(std::string_view path) { return OwnerOf(path) <= Owner::kStandardLibrary; }

}  // namespace

CallSpy::CallSpy() {
  Spies& spies = Spies::Get();
  const std::lock_guard lock(spies.mutex);
  if (spies.count++ == 0)
    RedirectImports(IsSpiedOn, Counters(std::make_index_sequence<kSpied.size()>()));
  calls_before_ = spies.calls;
}

CallSpy::~CallSpy() {
  Spies& spies = Spies::Get();
  const std::lock_guard lock(spies.mutex);
  if (--spies.count == 0) RedirectImports(IsSpiedOn, spies.originals);
}

std::string_view CallSpy::Called() const {
  return Spies::Get().calls != calls_before_ ? Spies::Get().last.load() : "";
}

}  // namespace hone::internal
