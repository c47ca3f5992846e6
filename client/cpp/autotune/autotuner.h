#pragma once

#include <set>

#include "base/fork_safe_mutex.h"
#include "base/lru_cache.h"
#include "base/numbers.h"
#include "client/cpp/autotune/candidates.h"
#include "client/cpp/autotune/watch.h"
#include "client/cpp/connection/connection.h"

namespace hone {
namespace internal {

// Where the default runs for now, Hone asks again after this long, or this many times as long as
// the asking takes.
inline constexpr std::chrono::seconds kStandInFor(1);
inline constexpr int kRestPerEffort = 50;

}  // namespace internal

// One key of a caller's function.
struct Contest {
  std::string name;
  std::map<std::string, std::string> key;
  std::string code;  // Any text that changes when the candidates do. Its hash is in the key.
  std::optional<kernels::Stream>
      stream;  // Where they queue work, in the thread's CUDA context; none on the CPU.
  bool has_reference = false;  // Otherwise the default gives the expected outputs.
  Rules rules = {};

  // What the key leaves out. A winner runs on an occasion only once it has passed a check there.
  std::string sizes = {};    // The call's exact ones.
  std::string program = {};  // Changes with whatever of the program is not machine code.
  std::vector<internal::Argument> tensors = {};  // Those that a Watch may read.
  double look_us = 0;                            // What finding the sizes takes at each call.
};

struct Pick {
  v1::Strategy strategy;
  v1::Source source = v1::SOURCE_DEFAULT;
  double time_us = 0;
  std::vector<v1::Trial> trials = {};                  // What this process has measured for it.
  Clock::time_point until = Clock::time_point::max();  // A default may stand in for a moment only.
  Clock::time_point elsewhere_until = {};  // Until then, it serves a first call at any sizes.
  double tune_seconds = 0;                 // That the tune took, in whichever process.
  double default_time_us = 0;              // Zero if it was not timed.
  std::shared_ptr<internal::Watch> watch =
      {};  // If any, it serves only the calls that this covers.
};

using PickPtr = std::shared_ptr<const Pick>;

// Chooses between a caller's own functions, once for all processes. Thread-safe.
class Autotuner {
 public:
  using Warn = std::function<void(const std::string&)>;

  // `warn` hears of each tune in which a candidate was wrong. It hears once that there is no
  // daemon, and once of a function that is not tuned.
  Autotuner(Config config, StatusOr<Connection> connection, Warn warn);

  // The process's own, from hone.toml and the HONE_* variables. It warns on standard error.
  static const StatusOr<Autotuner*>& Shared();

  // A C++ program's flags end up in globals, where no key sees them.
  const std::string& command_line() const { return command_line_; }

  // Takes a memo that Choose has had, followed by the contest's sizes. Null if that is new.
  PickPtr Find(std::string_view memo_and_sizes);

  // Asks the daemon, and measures if this process gets the lease, or if there is no daemon. The
  // arguments are as they were afterwards: the caller then runs the pick. During a stream capture
  // it measures nothing, and a miss gets the default.
  //
  // `memo` is any text that is equal only for equal keys of one function in this process.
  StatusOr<PickPtr> Choose(const std::string& memo, const Contest& contest,
                           internal::BoundCandidates& candidates);

 private:
  class Attempt;

  // Those of a key's winner, at one size after another.
  struct Checks {
    int made = 0;
    v1::Strategy fallback;  // The reference of the last.
    int slow = 0;
  };

  StatusOr<Pick> ChooseWithRanks(const std::string& memo, const Contest& contest,
                                 internal::BoundCandidates& candidates);
  // `earlier` is what these sizes have run so far, if anything.
  StatusOr<Pick> ChooseAnew(const std::string& memo, const Contest& contest,
                            internal::BoundCandidates& candidates, const PickPtr& earlier);
  PickPtr StandInFor(const PickPtr& winner, const std::string& memo, const Contest& contest);
  bool Remembers(const std::string& memo);
  std::optional<Checks> ChecksOf(const std::string& memo);
  void CountCheck(const std::string& memo, const v1::Strategy& fallback, bool is_slow);
  PickPtr Keep(std::string memo, Pick pick);
  void WarnOnce(const std::string& topic, const std::string& message);

  const Config config_;
  const StatusOr<Connection> connection_;
  const Warn warn_;
  const std::string command_line_;
  kernels::StreamGaugeMaker gauge_maker_;
  ForkSafeMutex mutex_;      // Guards the rest.
  LruCache<PickPtr> picks_;  // A key's winner by its memo, and what runs by that and the sizes.
  LruCache<Checks> checks_;  // By the memo.
  std::set<std::string> warned_;
};

}  // namespace hone
