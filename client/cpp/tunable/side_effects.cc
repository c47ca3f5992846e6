#include "client/cpp/tunable/side_effects.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <optional>

#include "base/hash.h"
#include "client/cpp/tunable/call_spy.h"
#include "client/cpp/tunable/sandbox.h"
#include "client/cpp/tunable/write_guard.h"
#include "kernels/launch/gpus.h"

namespace hone::internal {
namespace {

// The C library tells where it keeps their states only when it is given others. So this asks at the
// program's start, before any thread draws.
std::array<ByteRange, 2> FindGenerators() noexcept {
  constexpr size_t kRandBytes = 128;
  alignas(int32_t) std::array<char, kRandBytes> other{};
  char* const of_rand = initstate(1, other.data(), other.size());
  setstate(of_rand);

  std::array<uint16_t, 3> seed{};
  const uint16_t* const replaced = seed48(seed.data());  // NOLINT(concurrency-mt-unsafe)
  std::copy_n(replaced, seed.size(), seed.begin());
  seed48(seed.data());  // NOLINT(concurrency-mt-unsafe)
  const auto* const of_drand48 =
      reinterpret_cast<const std::byte*>(replaced) - offsetof(drand48_data, __old_x);
  return {std::as_bytes(std::span(of_rand, kRandBytes)), {of_drand48, sizeof(drand48_data)}};
}

const std::array<ByteRange, 2> kGenerators = FindGenerators();

size_t HashOfRanges(std::initializer_list<ByteRange> ranges) {
  std::string bytes;
  for (const ByteRange range : ranges)
    bytes.append(reinterpret_cast<const char*>(range.data()), range.size());
  return Hash64(bytes);
}

size_t HashOfGenerators() { return HashOfRanges({kGenerators[0], kGenerators[1]}); }

// What stays in their buffers makes no system call.
size_t HashOfStandardStreams() {
  const auto bytes_of = [](FILE* file) { return BytesAt(AddressOf(file), sizeof(FILE)); };
  return HashOfRanges({bytes_of(stdin), bytes_of(stdout), bytes_of(stderr),
                       BytesOfObject(*std::cin.rdbuf()), BytesOfObject(*std::cout.rdbuf()),
                       BytesOfObject(*std::clog.rdbuf())});
}

// Of rounding and denormals, the blocked signals, and the streams' formats.
size_t HashOfSettings() {
  std::feclearexcept(FE_ALL_EXCEPT);  // On x86, the flags would come with the mode.
  femode_t arithmetic{};
  fegetmode(&arithmetic);
  sigset_t blocked{};
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  return HashOfRanges({BytesOfObject(arithmetic), BytesOfObject(blocked), BytesOfObject(std::cin),
                       BytesOfObject(std::cout), BytesOfObject(std::cerr)});
}

// Watches one run. It looks away from memory while a function's static is initialised, since that
// happens once however often the function runs.
class EffectWatch final : public CallListener {
 public:
  EffectWatch(Surroundings surroundings, const Threads& threads, Footprint::Roots roots)
      : threads_(threads),
        guard_(Without(VariablesOf(IsProgram), surroundings.ignored)),
        footprint_(std::move(surroundings), threads, roots) {}

  // In words; empty if it has none.
  StatusOr<std::string> EffectOf(const std::function<void()>& run) {
    HONE_RETURN_IF_ERROR(footprint_.status());
    const size_t streams = HashOfStandardStreams();
    const size_t generators = HashOfGenerators();
    const size_t settings = HashOfSettings();
    SpyOnCalls(this);
    Unwatched([&] { Read(); });
    run();
    if (starts_thread_ && threads_.StayGrown()) Note("leaves a thread running");
    Unwatched([&] { Compare(); });
    SpyOnCalls(nullptr);
    if (HashOfStandardStreams() != streams) Note("prints, or reads the standard input");
    if (HashOfGenerators() != generators) Note("advances rand or drand48");
    if (HashOfSettings() != settings) Note("changes a setting, such as rounding or a format");
    return effect_;
  }

  bool has_set_up() const { return has_set_up_; }
  bool may_have_missed() const { return has_set_up_ || guard_.may_have_missed(); }

  void OnHiddenState(std::string_view function) override {
    Note(fmt::format("calls {}()", function));
  }
  void OnNewThread() override { starts_thread_ = true; }
  void OnSetUpBegin() override {
    const std::lock_guard lock(mutex_);
    if (depth_++ > 0) return;
    has_set_up_ = true;
    Compare();
  }
  void OnSetUpEnd() override {
    const std::lock_guard lock(mutex_);
    if (depth_ == 1) Read();
    --depth_;
  }

 private:
  // Hone's own code has statics too.
  void Unwatched(const auto& step) {
    const std::lock_guard lock(mutex_);
    ++depth_;
    step();
    --depth_;
  }

  void Read() {
    libraries_ = VariablesOf(IsProgram).size();
    footprint_.Read();
    guard_.Raise();
  }

  void Compare() {
    guard_.Lower();
    if (footprint_.HasChanged()) Note("changes a global or a capture");
    if (guard_.has_caught()) Note("assigns to a global, or locks one");
    if (VariablesOf(IsProgram).size() != libraries_) Note("loads a library");
  }

  void Note(std::string_view deed) {
    const std::lock_guard lock(mutex_);
    if (effect_.empty()) effect_ = LastingEffect(deed);
  }

  const Threads& threads_;
  std::atomic<bool> starts_thread_ = false;
  std::recursive_mutex mutex_;  // Guards the rest.
  WriteGuard guard_;
  Footprint footprint_;
  size_t libraries_ = 0;  // A count that rises with each of the program's.
  int depth_ = 0;         // Of the set-ups under way.
  bool has_set_up_ = false;
  std::string effect_;
};

}  // namespace

// What the first run has set up, and the variables of threads that it has started, such as
// OpenMP's, can be watched only in a second.
StatusOr<std::string> EffectOf(const Rehearsal& rehearsal) {
  const auto& [prepare, run, undo, surroundings] = rehearsal;
  // CUDA does not work in a fork, and nothing shows a kernel's variables.
  if (kernels::IsDriverLoaded()) return CannotWatch("a program that uses CUDA");
  return InSandbox(surroundings().ignored, [&](Threads& threads) -> StatusOr<std::string> {
    using enum Footprint::Roots;
    threads.AddNewOnes();
    prepare();
    std::optional<EffectWatch> watch;  // One at a time, or the second would watch the first.
    watch.emplace(surroundings(), threads, kAll);
    HONE_ASSIGN_OR_RETURN(std::string effect, watch->EffectOf(run));
    if (!effect.empty() || !(threads.AddNewOnes() || watch->may_have_missed())) return effect;
    const Footprint::Roots roots = watch->has_set_up() ? kAll : kOtherThreadsVariables;
    watch.reset();
    HONE_RETURN_IF_ERROR(undo());
    return watch.emplace(surroundings(), threads, roots).EffectOf(run);
  });
}

}  // namespace hone::internal
