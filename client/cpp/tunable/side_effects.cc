#include "client/cpp/tunable/side_effects.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>

#include "base/hash.h"
#include "client/cpp/tunable/call_spy.h"
#include "client/cpp/tunable/sandbox.h"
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
  return HashOfRanges({BytesOfObject(*stdin), BytesOfObject(*stdout), BytesOfObject(*stderr),
                       BytesOfObject(*std::cin.rdbuf()), BytesOfObject(*std::cout.rdbuf()),
                       BytesOfObject(*std::clog.rdbuf())});
}

// In words; empty if it has none. The footprint is read last and compared first, since the other
// readings use the heap.
StatusOr<std::string> EffectOfOneRun(const std::function<void()>& run, Surroundings surroundings,
                                     const Threads& threads, Footprint::Roots roots) {
  SpyOnCalls();
  Footprint footprint(std::move(surroundings), threads, roots);
  HONE_RETURN_IF_ERROR(footprint.status());
  const std::string code = CodeIdentity();
  const size_t generators = HashOfGenerators();
  const size_t streams = HashOfStandardStreams();
  TakeSpiedCalls();
  footprint.Read();
  run();
  const SpiedCalls calls = TakeSpiedCalls();
  if (!calls.keeps_state.empty()) return fmt::format("it calls {}()", calls.keeps_state);
  if (footprint.HasChanged()) return "it changes a global, or something that one leads to";
  if (HashOfStandardStreams() != streams) return "it prints, or reads the standard input";
  if (HashOfGenerators() != generators) return "it advances rand or drand48";
  if (calls.starts_thread && threads.StayGrown()) return "it leaves a thread running";
  return CodeIdentity() != code ? "it loads a library" : "";
}

}  // namespace

// The variables of a thread that the first run has started, such as OpenMP's, can be watched only
// in the second.
StatusOr<Effect> EffectOf(const std::function<void()>& run, const std::function<Status()>& undo,
                          const std::function<Surroundings()>& surroundings) {
  // CUDA does not work in a fork, and nothing shows a kernel's variables.
  if (kernels::IsDriverLoaded()) return CannotWatch("a program that uses CUDA");
  return InSandbox(surroundings().ignored, [&](Threads& threads) -> StatusOr<Effect> {
    threads.AddNewOnes();
    using enum Footprint::Roots;
    HONE_ASSIGN_OR_RETURN(const std::string first,
                          EffectOfOneRun(run, surroundings(), threads, kAll));
    if (!threads.AddNewOnes() && first.empty()) return Effect{};
    HONE_RETURN_IF_ERROR(undo());
    HONE_ASSIGN_OR_RETURN(const std::string second,
                          EffectOfOneRun(run, surroundings(), threads,
                                         first.empty() ? kOtherThreadsVariables : kAll));
    return second.empty() ? Effect{first, !first.empty()} : Effect{second};
  });
}

}  // namespace hone::internal
