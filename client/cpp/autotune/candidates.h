// What a caller gives the Autotuner. Tunable and Python's decorators are made of these.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/autotune/rules.h"
#include "kernels/launch/gauges.h"

namespace hone::internal {

// A named function, for every combination of its parameters' values. The first of each are its
// default.
//
// Only the entries of the highest group priority, and then of the highest priority, compete. The
// next are tried if all of those fail. An entry with a negative priority never runs.
struct Entry {
  std::string name;
  std::map<std::string, std::vector<int64_t>> values = {};
  int group_priority = 0;
  int priority = 0;
};

// A tensor that a call can reach.
struct Argument {
  enum class Role {
    kInput,
    kOutput,   // Candidates may write it.
    kEither,   // Nobody has said which.
    kOwned,    // A container's elements, which Reset restores and the results cover.
    kAmbient,  // It is no argument. It is restored, and compared if the reference writes it.
    kScratch,  // It is restored, but candidates need not agree on it.
    kMirror,   // A copy of a list's items. A duplicate's runs follow any change to it.
  };

  struct Axis {
    int64_t length = 0;
    int64_t step_bytes = 0;
    int64_t row_bytes = 0;  // What the axes of shorter steps span.
  };

  std::string name;  // For messages.
  kernels::Buffer buffer;
  Role role = Role::kOutput;
  int element_bytes = 0;        // Zero unless its elements are numbers.
  int64_t row_bytes = 0;        // The step along its first axis, if it is known to have several.
  std::vector<Axis> axes = {};  // Those with several rows that lie apart. A span has none.

  bool is_saved() const {
    return role != Role::kInput && role != Role::kOwned && role != Role::kMirror;
  }
  bool is_data() const {
    return role != Role::kAmbient && role != Role::kScratch && role != Role::kMirror;
  }
};

// A result that a wrong candidate may well guess: a truth value, or one of -1, 0 and 1.
struct Flag {
  int value = 0;
  bool is_truth = false;
};

// What a run has left: its result, and those of its arguments that can change and are no tensors.
struct Results {
  // Must be equal: shapes, and any values that have no buffer. A message quotes one line of it.
  std::string form = {};
  std::vector<kernels::Buffer> buffers = {};
  std::vector<std::string> names = {};  // Of the buffers, for messages. There may be none.
  bool returned = false;                // There is a result among them.
  std::optional<Flag> flag = {};        // It is not among them.
  std::set<int> moved = {};  // The positions of the arguments whose elements now lie elsewhere.
};

// The candidates, bound to one call's arguments. Used on the calling thread only.
//
// A failure that BlamesCandidate is that candidate's. Any other ends the tune. kFailedPrecondition
// says that a run cannot be undone or compared, and what the caller can declare.
class BoundCandidates {
 public:
  virtual ~BoundCandidates() = default;

  // Asked only if the key has no answer. The first of the highest priority is the default.
  virtual StatusOr<std::vector<Entry>> List() = 0;

  // Whether the strategy is one of the entries, and meets the caller's conditions.
  virtual StatusOr<bool> Admits(const v1::Strategy& strategy) = 0;

  // Compiles the first `needed` strategies, and as many more as it can do at the same time.
  virtual Status Prepare(std::span<const v1::Strategy> /*strategies*/, size_t /*needed*/) {
    return OkStatus();
  }

  // It comes before the strategy's first run.
  virtual StatusOr<std::vector<Argument>> Arguments(const v1::Strategy& strategy) = 0;

  // The same candidates, with copies of the tensors. `copy` makes one that outlives the result.
  using Copier = std::function<StatusOr<void*>(const kernels::Buffer&)>;
  virtual StatusOr<std::unique_ptr<BoundCandidates>> Duplicate(const Copier& copy) = 0;

  // Whether it is known that no values in its float tensors could make a run fault or hang.
  virtual bool TakesAnyFloats(const v1::Strategy& /*strategy*/) { return false; }

  // Whether it is known that a run that leaves its tensors' bounds merely fails.
  virtual bool ChecksBounds() { return false; }

  // Overwrites the memory that a run is likely to be given for its results. It may hold an earlier
  // run's, which would pass for those of a candidate that leaves them unwritten.
  virtual void PoisonFreeMemory() = 0;

  // Runs it, or queues it on the stream.
  virtual Status Run(const v1::Strategy& strategy) = 0;

  // Whether a run might have effects that Reset cannot undo, but that Rehearse would notice.
  virtual bool NeedsRehearsal(const v1::Strategy& /*strategy*/) { return false; }

  // Runs it where no such effect can last, and names one that it has had. `undo` restores the
  // arguments there. It fails if it could miss an effect.
  virtual StatusOr<std::string> Rehearse(const v1::Strategy& /*strategy*/,
                                         const std::function<Status()>& /*undo*/) {
    return "";
  }

  // Takes a sample, with whatever a run needs at hand, such as an interpreter's lock.
  virtual void Sample(const std::function<void()>& take) { take(); }

  // The last run's, valid until Reset. With no run since that, the arguments as they are.
  virtual StatusOr<Results> LastResults() = 0;

  // Drops the last run's results, and undoes what it did outside its tensors.
  virtual void Reset() = 0;

  // After Reset: whether to check the last strategy again, because it takes further runs to tell
  // its effects from those of other threads.
  virtual bool NeedsAnotherRun() { return false; }

  // After Reset: how many of the last results something still holds, so that a later call could
  // change them. A count up to `allowed` may be too high.
  virtual StatusOr<int> KeptResults(int /*allowed*/) { return 0; }
};

// The name under which BoundCandidates is asked to run the caller's reference.
inline constexpr const char* kReferenceName = "(reference)";

}  // namespace hone::internal
