#pragma once

#include <set>

#include "base/numbers.h"
#include "client/cpp/autotune/blind_spots.h"
#include "client/cpp/autotune/check.h"
#include "hone/v1/lease.pb.h"

namespace hone::internal {

// Why a call is not tuned, and what is to run in its place.
struct Refusal {
  std::string reason;
  v1::Strategy instead;
  bool lasts = false;  // Other values in the arguments would not help.
};

// Tells a caller's right candidates from its wrong ones, and leaves the arguments as they were.
//
// The reference is the caller's, or else the first candidate that can be run. Where the call's own
// values could hide a mistake, each candidate is also checked on a copy with others.
//
// What it cannot check or undo fails with kFailedPrecondition, and leaves a refusal. kInternal
// means that a candidate has made the device unusable.
class Verifier {
 public:
  // All that these refer to must outlive it. `is_watched` says that a Watch will notice when flat
  // inputs get other values, or that they never will.
  Verifier(BoundCandidates& candidates, kernels::Gauges& gauges, const Rules& rules,
           const v1::Offer& offer, bool has_reference, bool is_watched);

  // It comes before any Verify, and does its work once. After a failure, nothing else may be
  // called.
  Status MeetReference();

  // Runs a strategy the first time only. Its trial has no samples.
  StatusOr<v1::Trial> Verify(const v1::Strategy& strategy);
  bool Knows(const v1::Strategy& strategy) const;

  // The same, and then a search for rows that it ignores. That takes many runs, so it is for the
  // winner. No Verify may follow.
  StatusOr<v1::Trial> VerifyClosely(const v1::Strategy& strategy);

  // What its rehearsals have shown.
  bool HasEffect(const v1::Strategy& strategy) const;

  // Whether it also passes with random data in place of the tensors at these addresses. False where
  // such data might make a run fault. No Verify may follow.
  StatusOr<bool> PassesOnAnyValues(const v1::Strategy& strategy, const std::set<void*>& tensors);

  // The arguments to time candidates on: the call's own, unless they are a warm-up's. A candidate
  // that skips zeros would win there.
  Check& timed() { return has_flat_input() && second_ && !rules_.flat ? *second_ : first_; }
  bool has_flat_input() const { return first_.evidence().flat; }

  // What runs where no winner may: the reference, once it has been met.
  const v1::Strategy& default_strategy() const { return default_; }
  const std::optional<Refusal>& refusal() const { return refusal_; }

  // Passes a run's status on. If it says that the call cannot be tuned, that is the refusal.
  Status RefuseIfImpossible(const Status& status);

  // Under `agree`, all ranks must ask at once.
  StatusOr<bool> OnAnyRank(bool holds) const;

 private:
  StatusOr<std::optional<v1::Trial>> RehearseOther(const v1::Strategy& strategy);
  StatusOr<std::string> Rehearse(Check& check, const v1::Strategy& strategy);
  Status FindReference();
  StatusOr<v1::Trial> Learn(const v1::Strategy& strategy);
  StatusOr<v1::Trial> UntilSettled(Check& check,
                                   StatusOr<v1::Trial> (Check::*run)(const v1::Strategy&),
                                   const v1::Strategy& strategy) const;
  StatusOr<std::set<std::string>> NamesToScatter(const v1::Strategy& strategy,
                                                 const std::set<void*>& tensors);
  Status SetSecondCheck(const std::function<Status(std::vector<Argument> copies)>& vary);
  StatusOr<std::string> BlindSpotOf(const v1::Strategy& strategy);
  Witness WitnessOf(const v1::Strategy& strategy, const std::optional<Tolerance>& tolerance);
  StatusOr<v1::Trial> RunOnOtherValues(StatusOr<v1::Trial> (Check::*run)(const v1::Strategy&),
                                       const v1::Strategy& strategy);
  void DropSecondCheck();
  StatusOr<std::vector<Argument>> Duplicate();
  Status Refuse(Refusal refusal);

  BoundCandidates& candidates_;
  kernels::Gauges& gauges_;
  const Rules& rules_;
  const v1::Offer& offer_;
  const bool has_reference_;
  const bool is_watched_;

  v1::Strategy default_;
  bool met_ = false;
  std::set<std::string> with_effects_;  // The strategies' texts.
  Check first_;
  std::vector<Snapshot> copies_;  // The memory of the twin's arguments, unless it has its own.
  std::unique_ptr<BoundCandidates> twin_;
  std::vector<Argument> twins_arguments_;  // Those whose memory is not the call's own.
  std::optional<Check> second_;
  std::map<std::string, v1::Trial> trials_;  // By the strategy's text.
  std::optional<Refusal> refusal_;
};

}  // namespace hone::internal
