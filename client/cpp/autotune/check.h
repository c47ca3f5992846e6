#pragma once

#include "client/cpp/autotune/evidence.h"
#include "client/cpp/autotune/snapshot.h"

namespace hone::internal {

// One set of a call's arguments, and what a reference makes of them. Its runs leave the arguments
// as they were.
//
// A strategy's failure is in its trial. The errors are kFailedPrecondition and kResourceExhausted
// if a run cannot be undone or compared, and kInternal if it has made the device unusable.
class Check {
 public:
  // The first two must outlive this. With no tolerance, whatever runs passes.
  Check(BoundCandidates& candidates, kernels::Gauges& gauges,
        const std::optional<Tolerance>& tolerance)
      : candidates_(candidates), gauges_(gauges), tolerance_(tolerance) {}

  // Unless it fails, what it gives is from then on the expected.
  StatusOr<v1::Trial> Learn(const v1::Strategy& reference);
  StatusOr<v1::Trial> Judge(const v1::Strategy& strategy);

  // See BoundCandidates::Rehearse. A strategy is rehearsed once.
  StatusOr<std::string> Rehearse(const v1::Strategy& strategy);

  BoundCandidates& candidates() { return candidates_; }
  const Evidence& evidence() const { return evidence_; }

  bool IsWritten(const Argument& argument) const;  // By the reference.

  // The caller has changed inputs. Later runs get those values, and the expected stays as it is.
  Status AcceptInputs();

  // After another run of a strategy that has been here: undoes what its first one wrote.
  Status Undo(const v1::Strategy& strategy);
  Status UndoAll();

 private:
  struct Saved {
    Argument argument;
    Snapshot original;
    std::optional<Snapshot> expected;  // None if the reference leaves it as it was.
  };
  struct Kept {
    std::string form;
    std::vector<Snapshot> buffers;
    std::optional<Flag> flag;
    std::set<int> moved;
  };
  using Writes = std::vector<size_t>;  // Indices into saved_.
  using Consider = std::function<Status(const Results&, const Writes&)>;

  StatusOr<v1::Trial> Run(const v1::Strategy& strategy, const Consider& consider);
  Status Save(const std::vector<Argument>& arguments);
  StatusOr<Kept> Keep(const Results& results) const;
  Status Adopt(const Results& results, const Writes& writes);
  Status WeighResults(const Kept& before, const Results& after);
  Status WeighArguments(const std::vector<Argument>& arguments);
  void WeighOutputs(const std::vector<Argument>& arguments);
  Status WeighAnswer(bool has_data);
  Status WeighNumbers(const Kept& before);
  Status Compare(const Results& results, const Writes& writes);
  StatusOr<Writes> Changed() const;
  Status Restore(const Writes& writes);

  BoundCandidates& candidates_;
  kernels::Gauges& gauges_;
  const std::optional<Tolerance> tolerance_;

  std::vector<Saved> saved_;
  Kept expected_;
  int kept_results_ = 0;  // By the reference, such as an argument that it returns.
  Evidence evidence_;
  std::map<std::string, Writes> writes_;  // These two by the strategy's text.
  std::map<std::string, std::string> effects_;
};

// Records the failure if it is the candidate's, and otherwise returns it.
Status Blame(v1::Trial& trial, const Status& status);

Status Unusable(const v1::Strategy& strategy, const Status& fault);

}  // namespace hone::internal
