#include "client/cpp/autotune/check.h"

#include <malloc.h>

#include <algorithm>
#include <limits>

#include "client/cpp/autotune/lines.h"
#include "client/cpp/autotune/variation.h"
#include "tuning/family/offer.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::internal {
namespace {

using enum Argument::Role;

// More are a model's weights, and each would cost a search of its own.
constexpr int kMostReducedTensors = 6;

// Meanwhile, glibc fills what it hands out with 0xff. Allocators' own caches go round that.
struct PoisonedMalloc {
  PoisonedMalloc() { mallopt(M_PERTURB, 0x100); }  // NOLINT(concurrency-mt-unsafe): it locks.
  ~PoisonedMalloc() { mallopt(M_PERTURB, 0); }     // NOLINT(concurrency-mt-unsafe)
  PoisonedMalloc(const PoisonedMalloc&) = delete;
  PoisonedMalloc& operator=(const PoisonedMalloc&) = delete;
};

bool IsSameMemory(const kernels::Buffer& one, const kernels::Buffer& other) {
  return one.data == other.data && one.bytes == other.bytes;
}

// The first line of `text` that `other` does not have in that place.
std::string LineThatDiffers(std::string text, std::string other) {
  for (std::string* each : {&text, &other}) *each += "\nnothing more";
  const size_t shared = std::ranges::mismatch(text, other).in1 - text.begin();
  text.erase(0, text.substr(0, shared).rfind('\n') + 1);
  return text.substr(0, text.find('\n'));
}

std::string TextOf(const std::optional<Flag>& flag) {
  return flag ? std::to_string(flag->value) : "another result";
}

StatusOr<v1::Trial> TrialOf(const v1::Strategy& strategy, const Status& outcome) {
  v1::Trial trial;
  *trial.mutable_strategy() = strategy;
  HONE_RETURN_IF_ERROR(Blame(trial, outcome));
  return trial;
}

}  // namespace

Status Blame(v1::Trial& trial, const Status& status) {
  if (!BlamesCandidate(status)) return status;
  *trial.mutable_failure() = FailureOf(Status(status.code(), Printable(MessageOf(status))));
  trial.clear_samples_us();
  return OkStatus();
}

Status Unusable(const v1::Strategy& strategy, const Status& fault) {
  return Error(Code::kInternal, "{} has faulted, and this process can no longer use the GPU ({})",
               StrategyText(strategy), MessageOf(fault));
}

StatusOr<v1::Trial> Check::Learn(const v1::Strategy& reference) {
  const StatusOr<std::vector<Argument>> arguments = candidates_.Arguments(reference);
  if (!arguments.ok()) return TrialOf(reference, arguments.status());
  HONE_RETURN_IF_ERROR(Save(*arguments));
  const StatusOr<Results> untouched = candidates_.LastResults();
  if (!untouched.ok()) return TrialOf(reference, untouched.status());
  HONE_ASSIGN_OR_RETURN(const Kept before, Keep(*untouched));

  evidence_ = {.could_change = !before.form.empty() || !before.buffers.empty()};
  const auto adopt = [&](const Results& results, const Writes& writes) {
    HONE_RETURN_IF_ERROR(Adopt(results, writes));
    return WeighResults(before, results);
  };
  HONE_ASSIGN_OR_RETURN(v1::Trial trial, Run(reference, adopt));
  if (trial.has_failure()) return trial;
  HONE_ASSIGN_OR_RETURN(kept_results_, candidates_.KeptResults(std::numeric_limits<int>::max()));
  // Restoring a container may have moved its elements.
  HONE_ASSIGN_OR_RETURN(const std::vector<Argument> restored, candidates_.Arguments(reference));
  HONE_RETURN_IF_ERROR(WeighArguments(restored));
  WeighOutputs(restored);
  const bool has_tensors =
      std::ranges::count(restored, kMirror, &Argument::role) < std::ssize(restored);
  HONE_RETURN_IF_ERROR(WeighAnswer(has_tensors || evidence_.could_change));
  if (!has_tensors && evidence_.returns) HONE_RETURN_IF_ERROR(WeighNumbers(before));
  return trial;
}

StatusOr<v1::Trial> Check::Judge(const v1::Strategy& strategy) {
  const StatusOr<std::vector<Argument>> arguments = candidates_.Arguments(strategy);
  if (!arguments.ok()) return TrialOf(strategy, arguments.status());
  HONE_RETURN_IF_ERROR(Save(*arguments));
  std::optional<PoisonedMalloc> poisoned;
  if (!expected_.buffers.empty()) poisoned.emplace();
  candidates_.PoisonFreeMemory();
  HONE_ASSIGN_OR_RETURN(v1::Trial trial, Run(strategy, std::bind_front(&Check::Compare, this)));
  if (trial.has_failure() || !tolerance_) return trial;
  HONE_ASSIGN_OR_RETURN(const int kept, candidates_.KeptResults(kept_results_));
  if (kept <= kept_results_) return trial;
  return TrialOf(strategy,
                 absl::DataLossError("its result is memory that stays in use, such as a "
                                     "buffer or an argument, and the reference's is new"));
}

StatusOr<std::string> Check::Rehearse(const v1::Strategy& strategy) {
  const std::string text = StrategyText(strategy);
  if (effects_.contains(text)) return effects_.at(text);
  HONE_ASSIGN_OR_RETURN(const std::vector<Argument> arguments, candidates_.Arguments(strategy));
  HONE_RETURN_IF_ERROR(Save(arguments));
  HONE_ASSIGN_OR_RETURN(std::string effect,
                        candidates_.Rehearse(strategy, [this] { return UndoAll(); }));
  return effects_[text] = std::move(effect);
}

Status Check::AcceptInputs() {
  effects_.clear();
  HONE_ASSIGN_OR_RETURN(const Writes changed, Changed());
  for (const size_t i : changed) {
    HONE_ASSIGN_OR_RETURN(saved_[i].original, Snapshot::Take(gauges_, saved_[i].argument.buffer));
  }
  return OkStatus();
}

bool Check::IsWritten(const Argument& argument) const {
  return std::ranges::any_of(saved_, [&](const Saved& saved) {
    return saved.expected && IsSameMemory(saved.argument.buffer, argument.buffer);
  });
}

Status Check::Undo(const v1::Strategy& strategy) {
  return Restore(writes_.at(StrategyText(strategy)));
}

Status Check::UndoAll() {
  HONE_ASSIGN_OR_RETURN(const Writes changed, Changed());
  return Restore(changed);
}

StatusOr<v1::Trial> Check::Run(const v1::Strategy& strategy, const Consider& consider) {
  Status outcome = candidates_.Run(strategy);
  StatusOr<Results> results = Results();
  if (outcome.ok() && tolerance_) results = candidates_.LastResults();
  if (const Status waited = gauges_.Wait(); !waited.ok()) return Unusable(strategy, waited);
  Writes& writes = writes_[StrategyText(strategy)];
  HONE_ASSIGN_OR_RETURN(writes, Changed());

  outcome.Update(results.status());
  if (outcome.ok() && tolerance_) outcome = consider(*results, writes);
  HONE_RETURN_IF_ERROR(Restore(writes));
  return TrialOf(strategy, outcome);
}

Status Check::Save(const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    const auto is_it = [&](const Saved& saved) {
      return IsSameMemory(saved.argument.buffer, argument.buffer);
    };
    if (!argument.is_saved() || argument.buffer.bytes == 0 || std::ranges::any_of(saved_, is_it))
      continue;
    HONE_ASSIGN_OR_RETURN(Snapshot original, Snapshot::Take(gauges_, argument.buffer));
    saved_.push_back({argument, std::move(original), std::nullopt});
  }
  return OkStatus();
}

StatusOr<Check::Kept> Check::Keep(const Results& results) const {
  Kept kept{results.form, {}, results.flag, results.moved};
  for (const kernels::Buffer& buffer : results.buffers) {
    HONE_ASSIGN_OR_RETURN(Snapshot copy, Snapshot::Take(gauges_, buffer));
    kept.buffers.push_back(std::move(copy));
  }
  return kept;
}

Status Check::Adopt(const Results& results, const Writes& writes) {
  for (const size_t i : writes) {
    if (saved_[i].argument.role == kScratch) continue;
    HONE_ASSIGN_OR_RETURN(saved_[i].expected, Snapshot::Take(gauges_, saved_[i].argument.buffer));
  }
  HONE_ASSIGN_OR_RETURN(expected_, Keep(results));
  return OkStatus();
}

Status Check::WeighResults(const Kept& before, const Results& after) {
  evidence_.returns = after.returned || after.flag;
  if (after.returned) return OkStatus();
  evidence_.changes = before.form != after.form || before.buffers.size() != after.buffers.size();
  for (size_t i = 0; i < before.buffers.size() && !evidence_.changes; ++i) {
    HONE_ASSIGN_OR_RETURN(const bool equal, before.buffers[i].Equals(after.buffers[i]));
    evidence_.changes = !equal;
  }
  return OkStatus();
}

// What the reference has written may have been a mere output, whose first values say nothing.
Status Check::WeighArguments(const std::vector<Argument>& arguments) {
  evidence_.changes |= std::ranges::any_of(saved_, [](const Saved& s) { return !!s.expected; });
  std::vector<Variety> inputs;
  std::vector<Variety> written;
  for (const Argument& argument : arguments) {
    if (!argument.is_data() || argument.buffer.bytes == 0) continue;
    const bool changed = argument.role == kOwned ? evidence_.changes : IsWritten(argument);
    evidence_.could_change |= argument.role != kInput;
    // Most of those that may be either are inputs, and on a GPU other values for them cost too
    // much.
    const bool is_output =
        argument.role == kOutput ||
        (argument.role == kEither && !evidence_.returns && !argument.buffer.on_gpu);
    evidence_.idle_output |= is_output && !changed;
    HONE_ASSIGN_OR_RETURN((changed ? written : inputs).emplace_back(),
                          VarietyOf(gauges_, argument));
  }
  for (const Variety variety : inputs.empty() ? written : inputs) {
    evidence_.padded |= variety == Variety::kPadded;
    evidence_.flat |= IsFlat(variety);
  }
  const auto is_zeros = [](Variety variety) { return variety == Variety::kZeros; };
  evidence_.blank = !inputs.empty() && std::ranges::all_of(inputs, is_zeros);
  return OkStatus();
}

void Check::WeighOutputs(const std::vector<Argument>& arguments) {
  const auto add = [&](const kernels::Buffer& output) {
    evidence_.largest_output_bytes = std::max(evidence_.largest_output_bytes, output.bytes);
    if (output.dtype == v1::DTYPE_UNSPECIFIED) {
      evidence_.output_counts.insert({output.bytes / 4, output.bytes / 8});
    } else {
      evidence_.output_counts.insert(output.bytes / ElementBytes(output.dtype));
    }
  };
  for (const Snapshot& result : expected_.buffers) add(result.buffer());
  for (const Saved& saved : saved_) {
    if (saved.expected) add(saved.argument.buffer);
  }
  const auto is_reduced = [&](const Argument& input) { return IsReduced(input, evidence_); };
  evidence_.reduces = std::ranges::count_if(arguments, &Argument::is_data) <= kMostReducedTensors &&
                      std::ranges::any_of(arguments, is_reduced);
}

// Without data, each new number among the arguments is a new size, and is checked.
Status Check::WeighAnswer(bool has_data) {
  if (!evidence_.returns || evidence_.changes) return OkStatus();
  if (expected_.flag) {
    evidence_.terse = has_data || expected_.flag->is_truth;
    return OkStatus();
  }
  for (const Snapshot& result : expected_.buffers) {
    HONE_ASSIGN_OR_RETURN(const bool is_zeros, IsAllZeros(gauges_, result.buffer()));
    if (!is_zeros) return OkStatus();
  }
  evidence_.terse = has_data && !expected_.buffers.empty();
  return OkStatus();
}

// A call without tensors may have its data in lists, which cannot be given other values.
Status Check::WeighNumbers(const Kept& before) {
  for (const Snapshot& numbers : before.buffers) {
    HONE_ASSIGN_OR_RETURN(const Variety variety, VarietyOf(gauges_, {"", numbers.buffer()}));
    if (variety != Variety::kZeros) return OkStatus();
  }
  evidence_.flat = evidence_.blank = !before.buffers.empty();
  return OkStatus();
}

Status Check::Compare(const Results& results, const Writes& writes) {
  const Tolerance tolerance = tolerance_.value_or(Tolerance());
  for (size_t i = 0; i < saved_.size(); ++i) {
    auto& [argument, original, expected] = saved_[i];
    if (!expected && (!argument.is_data() || std::ranges::count(writes, i) == 0)) continue;
    HONE_RETURN_IF_ERROR(Within(
        argument.name, (expected ? *expected : original).CheckClose(argument.buffer, tolerance)));
  }
  if (TextOf(results.flag) != TextOf(expected_.flag))
    return Error(Code::kDataLoss, "it gives {}, and the reference {}", TextOf(results.flag),
                 TextOf(expected_.flag));
  if (results.form != expected_.form || results.buffers.size() != expected_.buffers.size())
    return Error(Code::kDataLoss, "it gives {:.200}, and the reference {:.200}",
                 LineThatDiffers(results.form, expected_.form),
                 LineThatDiffers(expected_.form, results.form));
  for (size_t i = 0; i < results.buffers.size(); ++i)
    HONE_RETURN_IF_ERROR(Within(results.names.empty() ? "its result" : results.names[i],
                                expected_.buffers[i].CheckClose(results.buffers[i], tolerance)));
  for (const int position : results.moved) {
    if (!expected_.moved.contains(position))
      return Error(Code::kDataLoss,
                   "it moves the elements of argument {}, so a pointer to one would dangle; copy "
                   "them back, since the reference leaves them in place",
                   position);
  }
  return OkStatus();
}

StatusOr<Check::Writes> Check::Changed() const {
  Writes changed;
  for (size_t i = 0; i < saved_.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(const bool equal, saved_[i].original.Equals(saved_[i].argument.buffer));
    if (!equal) changed.push_back(i);
  }
  return changed;
}

Status Check::Restore(const Writes& writes) {
  candidates_.Reset();
  for (const size_t i : writes)
    HONE_RETURN_IF_ERROR(saved_[i].original.Restore(saved_[i].argument.buffer));
  return OkStatus();
}

}  // namespace hone::internal
