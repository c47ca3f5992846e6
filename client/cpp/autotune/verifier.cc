#include "client/cpp/autotune/verifier.h"

#include <algorithm>

#include "client/cpp/autotune/variation.h"
#include "tuning/family/offer.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/text.h"

namespace hone::internal {
namespace {

constexpr const char* kOnOtherValues = "on other values, ";

bool CannotBeRun(const v1::Trial& trial) {
  return trial.failure().kind() == v1::FAILURE_KIND_COMPILE ||
         trial.failure().kind() == v1::FAILURE_KIND_INELIGIBLE;
}

std::string WhyNoReference(const v1::Trial& trial) {
  return fmt::format("{} has failed ({}), so nothing shows what is right",
                     StrategyText(trial.strategy()), trial.failure().cause());
}

bool IsFloats(const Argument& argument) { return argument.buffer.dtype != v1::DTYPE_UNSPECIFIED; }

Status IfFatal(const Status& status) {
  return absl::IsInternal(status) || absl::IsCancelled(status) ? status : OkStatus();
}

const char* WhyWorthless(const Evidence& evidence) {
  if (evidence.blank) return "its inputs are all zeros";
  if (evidence.terse) return "its result is only a truth value, -1, 0, 1 or zeros";
  return evidence.silent() ? "it changes nothing that Hone can see"
                           : "an input has one value throughout";
}

}  // namespace

Verifier::Verifier(BoundCandidates& candidates, kernels::Gauges& gauges, const Rules& rules,
                   const v1::Offer& offer, bool has_reference, bool is_watched)
    : candidates_(candidates),
      gauges_(gauges),
      rules_(rules),
      offer_(offer),
      has_reference_(has_reference),
      is_watched_(is_watched),
      default_(SpaceOf(offer)[0]),
      first_(candidates, gauges, rules.tolerance) {}

Status Verifier::MeetReference() {
  if (refusal_) return absl::FailedPreconditionError(refusal_->reason);
  if (std::exchange(met_, true)) return OkStatus();
  HONE_RETURN_IF_ERROR(gauges_.Wait());  // The arguments may still be on their way.
  HONE_ASSIGN_OR_RETURN(const std::string effect, Rehearse(first_, default_));
  if (!effect.empty()) return Refuse({effect, default_, true});
  if (!rules_.tolerance) return OkStatus();
  HONE_RETURN_IF_ERROR(FindReference());
  HONE_ASSIGN_OR_RETURN(const bool weak, OnAnyRank(first_.evidence().weak()));
  if (!weak) return OkStatus();
  const Evidence& evidence = first_.evidence();
  HONE_RETURN_IF_ERROR(SetSecondCheck(
      [&](const std::vector<Argument>& copies) { return Vary(gauges_, copies, evidence); }));
  const bool is_empty = evidence.worthless() && (!second_ || second_->evidence().worthless());
  HONE_ASSIGN_OR_RETURN(const bool worthless,
                        OnAnyRank(is_empty || (evidence.flat && !is_watched_)));
  if (!worthless) return OkStatus();
  return Refuse({fmt::format("{}, so a wrong candidate would pass; a call on other data is tuned, "
                             "and so is one with the check turned off",
                             WhyWorthless(evidence)),
                 default_});
}

StatusOr<v1::Trial> Verifier::Verify(const v1::Strategy& strategy) {
  const std::string text = StrategyText(strategy);
  if (trials_.contains(text)) return trials_.at(text);
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Trial> lost, RehearseOther(strategy));
  if (lost) return trials_[text] = *lost;
  StatusOr<v1::Trial> trial = UntilSettled(first_, &Check::Judge, strategy);
  // Even after a failure, since all ranks must make the same runs.
  if (trial.ok() && second_) {
    StatusOr<v1::Trial> other = UntilSettled(*second_, &Check::Judge, strategy);
    if (other.ok() && other->has_failure())
      other->mutable_failure()->mutable_cause()->insert(0, kOnOtherValues);
    if (!other.ok() || !trial->has_failure()) trial = std::move(other);
  }
  HONE_RETURN_IF_ERROR(RefuseIfImpossible(trial.status()));
  return trials_[text] = *std::move(trial);
}

StatusOr<v1::Trial> Verifier::VerifyClosely(const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(v1::Trial trial, Verify(strategy));
  HONE_ASSIGN_OR_RETURN(const bool failed, OnAnyRank(trial.has_failure()));
  HONE_ASSIGN_OR_RETURN(const bool reduces, OnAnyRank(first_.evidence().reduces));
  if (failed || !reduces) return trial;
  if (!second_) HONE_RETURN_IF_ERROR(SetSecondCheck([](const auto&) { return OkStatus(); }));
  HONE_ASSIGN_OR_RETURN(const std::string blind_spot, BlindSpotOf(strategy));
  if (!blind_spot.empty()) HONE_RETURN_IF_ERROR(Blame(trial, absl::DataLossError(blind_spot)));
  return trial;
}

// On the second check's values, which it uses up.
StatusOr<std::string> Verifier::BlindSpotOf(const v1::Strategy& strategy) {
  if (!second_) return "";
  const Evidence evidence = second_->evidence();
  std::vector<Argument> inputs = twins_arguments_;
  std::erase_if(inputs, [&](const Argument& argument) {
    return argument.role == Argument::Role::kScratch || second_->IsWritten(argument);
  });
  HONE_ASSIGN_OR_RETURN(std::vector<Line> lines, LinesOf(gauges_, inputs, evidence));
  // A search in sorted rows may count on their end to stop it.
  if (!candidates_.ChecksBounds()) std::erase_if(lines, std::mem_fn(&Line::is_sorted));

  // Ranks must make the same runs, so they search only if they have the same lines.
  size_t layout = 0;
  for (const Line& line : lines) {
    for (const Line::Column& column : line.columns)
      layout = (layout * 31 + line.length * 16 + column.input) % 1'000'003;
    layout += line.is_sorted ? 11 : 7;
  }
  auto agreed = static_cast<double>(layout);
  if (rules_.agree) HONE_RETURN_IF_ERROR(rules_.agree({&agreed, 1}));
  HONE_ASSIGN_OR_RETURN(const bool unlike, OnAnyRank(agreed != static_cast<double>(layout)));
  if (unlike) return "";

  const StatusOr<std::string> found =
      FindBlindSpot(gauges_, inputs, lines,
                    {WitnessOf(default_, rules_.tolerance), WitnessOf(strategy, Tolerance{0, 0})});
  DropSecondCheck();
  HONE_RETURN_IF_ERROR(RefuseIfImpossible(found.status()));
  return found;
}

Witness Verifier::WitnessOf(const v1::Strategy& strategy,
                            const std::optional<Tolerance>& tolerance) {
  const auto note = [=, this] {
    second_.emplace(*twin_, gauges_, tolerance);
    return RunOnOtherValues(&Check::Learn, strategy).status();
  };
  const auto sees_change = [=, this]() -> StatusOr<bool> {
    HONE_ASSIGN_OR_RETURN(const v1::Trial trial, RunOnOtherValues(&Check::Judge, strategy));
    return OnAnyRank(trial.has_failure());
  };
  return {note, sees_change};
}

// Fails with kAborted if it has an effect there, or does not give a result.
StatusOr<v1::Trial> Verifier::RunOnOtherValues(
    StatusOr<v1::Trial> (Check::*run)(const v1::Strategy&), const v1::Strategy& strategy) {
  if (!second_) return absl::AbortedError("there are no other values");
  Check& check = *second_;
  HONE_RETURN_IF_ERROR(check.AcceptInputs());
  HONE_ASSIGN_OR_RETURN(const std::string effect, Rehearse(check, strategy));
  if (!effect.empty()) return absl::AbortedError(effect);
  HONE_ASSIGN_OR_RETURN(const v1::Trial trial, UntilSettled(check, run, strategy));
  const bool differs = run == &Check::Judge && trial.failure().kind() == v1::FAILURE_KIND_WRONG;
  HONE_ASSIGN_OR_RETURN(const bool failed, OnAnyRank(trial.has_failure() && !differs));
  if (failed) return absl::AbortedError(trial.failure().cause());
  return trial;
}

bool Verifier::Knows(const v1::Strategy& strategy) const {
  return trials_.contains(StrategyText(strategy));
}

StatusOr<bool> Verifier::PassesOnAnyValues(const v1::Strategy& strategy,
                                           const std::set<void*>& tensors) {
  const StatusOr<std::set<std::string>> names = NamesToScatter(strategy, tensors);
  HONE_ASSIGN_OR_RETURN(const bool may_fault, OnAnyRank(!names.ok()));
  HONE_RETURN_IF_ERROR(IfFatal(names.status()));
  if (may_fault) return false;

  HONE_RETURN_IF_ERROR(SetSecondCheck([&](const std::vector<Argument>& copies) {
    for (size_t i = 0; i < copies.size(); ++i) {
      if (names->contains(copies[i].name) && IsFloats(copies[i]))
        HONE_RETURN_IF_ERROR(Scatter(gauges_, copies[i].buffer, i));
    }
    return OkStatus();
  }));
  if (!second_) return false;
  const StatusOr<v1::Trial> trial = UntilSettled(*second_, &Check::Judge, strategy);
  HONE_ASSIGN_OR_RETURN(const bool failed, OnAnyRank(!trial.ok() || trial->has_failure()));
  HONE_RETURN_IF_ERROR(IfFatal(trial.status()));
  HONE_ASSIGN_OR_RETURN(const bool reduces, OnAnyRank(second_->evidence().reduces));
  if (failed || !reduces) return !failed;
  HONE_ASSIGN_OR_RETURN(const std::string blind_spot, BlindSpotOf(strategy));
  return blind_spot.empty();
}

StatusOr<std::set<std::string>> Verifier::NamesToScatter(const v1::Strategy& strategy,
                                                         const std::set<void*>& tensors) {
  if (!candidates_.TakesAnyFloats(default_) || !candidates_.TakesAnyFloats(strategy))
    return absl::UnimplementedError("floats may steer it");
  HONE_ASSIGN_OR_RETURN(const std::vector<Argument> arguments, candidates_.Arguments(strategy));
  std::set<std::string> names;
  for (const Argument& argument : arguments) {
    if (!argument.is_data() || !tensors.contains(argument.buffer.data)) continue;
    if (!IsFloats(argument))
      return absl::UnimplementedError("it may hold lengths, indices or locks");
    names.insert(argument.name);
  }
  return names;
}

// If it has an effect, this is its failed trial.
StatusOr<std::optional<v1::Trial>> Verifier::RehearseOther(const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(std::string effect, Rehearse(first_, strategy));
  if (effect.empty() && second_) {
    HONE_ASSIGN_OR_RETURN(effect, Rehearse(*second_, strategy));
  }
  if (effect.empty()) return std::nullopt;
  with_effects_.insert(StrategyText(strategy));
  v1::Trial trial;
  *trial.mutable_strategy() = strategy;
  HONE_RETURN_IF_ERROR(Blame(trial, absl::DataLossError(effect)));
  return trial;
}

// Names an effect that it has on any rank, with that check's values.
StatusOr<std::string> Verifier::Rehearse(Check& check, const v1::Strategy& strategy) {
  if (!candidates_.NeedsRehearsal(strategy)) return "";
  const StatusOr<std::string> own = check.Rehearse(strategy);
  HONE_ASSIGN_OR_RETURN(const bool failed, OnAnyRank(!own.ok()));
  const bool is_its_own = absl::IsResourceExhausted(own.status());
  HONE_RETURN_IF_ERROR(
      RefuseIfImpossible(is_its_own ? Within(StrategyText(strategy), own.status()) : own.status()));
  if (failed) return Refuse({"another rank cannot tune it", default_});
  HONE_ASSIGN_OR_RETURN(const bool has_any, OnAnyRank(!own->empty()));
  if (own->empty()) return has_any ? "it has an effect on another rank" : "";
  return &check == &first_ ? *own : kOnOtherValues + *own;
}

bool Verifier::HasEffect(const v1::Strategy& strategy) const {
  return with_effects_.contains(StrategyText(strategy));
}

// A rival cannot stand in for a default that has failed: nothing would show that it is right. The
// next priority is the caller's own fallback, so that runs, but it decides nothing either.
Status Verifier::FindReference() {
  if (has_reference_) {
    HONE_ASSIGN_OR_RETURN(const v1::Trial trial,
                          Learn(MakeStrategy(v1::STRATEGY_KIND_CUSTOM, kReferenceName)));
    if (trial.has_failure()) return Refuse({WhyNoReference(trial), default_});
    default_ = trial.strategy();
    return OkStatus();
  }

  std::optional<Refusal> lost;
  const Refusal none{"no candidate can be run", default_};
  for (std::optional<Space> tier = SpaceOf(offer_); tier; tier = tier->Reserve()) {
    for (size_t i = 0; i < tier->size(); ++i) {
      default_ = (*tier)[i];
      HONE_ASSIGN_OR_RETURN(const v1::Trial trial, Learn(default_));
      trials_[StrategyText(default_)] = trial;
      if (CannotBeRun(trial)) continue;
      if (trial.has_failure()) {
        lost = lost.value_or(Refusal{WhyNoReference(trial), default_});
        break;
      }
      return lost ? Refuse({lost->reason, default_}) : OkStatus();
    }
  }
  return Refuse(lost.value_or(none));
}

StatusOr<v1::Trial> Verifier::Learn(const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const std::optional<v1::Trial> lost, RehearseOther(strategy));
  if (lost) return Refuse({.reason = WhyNoReference(*lost), .instead = default_, .lasts = true});
  StatusOr<v1::Trial> trial = UntilSettled(first_, &Check::Learn, strategy);
  HONE_ASSIGN_OR_RETURN(const bool failed, OnAnyRank(!trial.ok() || trial->has_failure()));
  HONE_RETURN_IF_ERROR(RefuseIfImpossible(trial.status()));
  if (failed && !trial->has_failure())
    return Refuse({"its reference has failed on another rank", default_});
  return trial;
}

// All ranks repeat a run, or none does.
StatusOr<v1::Trial> Verifier::UntilSettled(Check& check,
                                           StatusOr<v1::Trial> (Check::*run)(const v1::Strategy&),
                                           const v1::Strategy& strategy) const {
  for (;;) {
    StatusOr<v1::Trial> trial = (check.*run)(strategy);
    const bool is_unsettled = check.candidates().NeedsAnotherRun();
    HONE_ASSIGN_OR_RETURN(const bool has_ended, OnAnyRank(!trial.ok()));
    if (has_ended)
      return trial.ok() ? absl::FailedPreconditionError("another rank cannot tune it") : trial;
    HONE_ASSIGN_OR_RETURN(const bool again, OnAnyRank(is_unsettled));
    if (!again) return trial;
  }
}

// There is none if memory is short, or if the reference does not take the other values.
Status Verifier::SetSecondCheck(const std::function<Status(std::vector<Argument>)>& vary) {
  DropSecondCheck();
  StatusOr<std::vector<Argument>> copies = Duplicate();
  if (copies.ok()) twins_arguments_ = *copies;
  Status status = copies.ok() ? vary(*std::move(copies)) : copies.status();
  HONE_ASSIGN_OR_RETURN(bool failed, OnAnyRank(!status.ok()));
  if (!failed) {
    Check& second = second_.emplace(*twin_, gauges_, rules_.tolerance);
    HONE_ASSIGN_OR_RETURN(const std::string effect, Rehearse(second, default_));
    if (!effect.empty()) return Refuse({effect, default_, true});
    const StatusOr<v1::Trial> trial = UntilSettled(second, &Check::Learn, default_);
    status = trial.status();
    HONE_ASSIGN_OR_RETURN(failed, OnAnyRank(!trial.ok() || trial->has_failure()));
  }
  if (failed) DropSecondCheck();
  return IfFatal(status);
}

void Verifier::DropSecondCheck() {
  second_.reset();
  twin_.reset();
  copies_.clear();
}

StatusOr<std::vector<Argument>> Verifier::Duplicate() {
  const auto copy = [&](const kernels::Buffer& buffer) -> StatusOr<void*> {
    HONE_ASSIGN_OR_RETURN(Snapshot taken, Snapshot::Take(gauges_, buffer));
    if (taken.buffer().on_gpu != buffer.on_gpu) return absl::ResourceExhaustedError("no room");
    return copies_.emplace_back(std::move(taken)).buffer().data;
  };
  HONE_ASSIGN_OR_RETURN(twin_, candidates_.Duplicate(copy));
  HONE_ASSIGN_OR_RETURN(const std::vector<Argument> originals, candidates_.Arguments(default_));
  HONE_ASSIGN_OR_RETURN(std::vector<Argument> copies, twin_->Arguments(default_));
  // A library's copy of a tensor may share its memory.
  std::erase_if(copies, [&](const Argument& each) {
    return std::ranges::any_of(originals, [&](const Argument& original) {
      return original.buffer.data == each.buffer.data;
    });
  });
  HONE_RETURN_IF_ERROR(gauges_.Wait());
  return copies;
}

StatusOr<bool> Verifier::OnAnyRank(bool holds) const {
  double flag = holds ? 1 : 0;
  if (rules_.agree) HONE_RETURN_IF_ERROR(rules_.agree({&flag, 1}));
  return flag > 0;
}

Status Verifier::Refuse(Refusal refusal) {
  return absl::FailedPreconditionError(refusal_.emplace(std::move(refusal)).reason);
}

Status Verifier::RefuseIfImpossible(const Status& status) {
  if (!absl::IsFailedPrecondition(status) && !absl::IsResourceExhausted(status)) return status;
  return Refuse({MessageOf(status), default_, absl::IsFailedPrecondition(status)});
}

}  // namespace hone::internal
