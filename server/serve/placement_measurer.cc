#include "server/serve/placement_measurer.h"

#include <algorithm>

#include "kernels/measure/judge.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

Status NoteFailure(v1::Trial& trial, const Status& status) {
  if (!BlamesCandidate(status)) return status;
  *trial.mutable_failure() = FailureOf(status);
  trial.clear_samples_us();
  return OkStatus();
}

}  // namespace

StatusOr<std::unique_ptr<DeviceMeasurer>> PlacementMeasurer::Open(
    CheckedQuery query, Caller caller, int64_t max_bytes, LanePlanner& planner,
    const LaneRunner& runner, const ComputeResources& resources) {
  for (const v1::Device* card : resources.devices.CardsOf(query.device))
    HONE_RETURN_IF_ERROR(resources.devices.CheckTunable(card->id()));
  HONE_ASSIGN_OR_RETURN(SharedTensors tensors,
                        SharedTensors::Create(query.instance.problem(), max_bytes));
  std::unique_ptr<PlacementMeasurer> measurer(new PlacementMeasurer(
      std::move(query), std::move(caller), std::move(tensors), planner, runner, resources));
  HONE_RETURN_IF_ERROR(measurer->Learn());
  return measurer;
}

PlacementMeasurer::PlacementMeasurer(CheckedQuery query, Caller caller, SharedTensors tensors,
                                     LanePlanner& planner, const LaneRunner& runner,
                                     const ComputeResources& resources)
    : DeviceMeasurer(query.device.id(), resources),
      query_(std::move(query)),
      caller_(std::move(caller)),
      check_(query_.instance.MakeReference().checks.back()),
      tensors_(std::move(tensors)),
      planner_(planner),
      runner_(runner) {}

StatusOr<std::vector<v1::Trial>> PlacementMeasurer::Measure(const Round& round) {
  std::vector<v1::Trial> trials(round.strategies.size());
  std::vector<v1::Trial*> passed;
  for (size_t i = 0; i < trials.size(); ++i) {
    *trials[i].mutable_strategy() = round.strategies[i];
    HONE_RETURN_IF_ERROR(NoteFailure(trials[i], Verify(round.strategies[i])));
    if (!trials[i].has_failure()) passed.push_back(&trials[i]);
  }
  HONE_RETURN_IF_ERROR(TakePasses(passed, round, [&](const std::vector<v1::Trial*>& rivals) {
    for (v1::Trial* trial : rivals) {
      const StatusOr<double> time_us = RunAfreshUs(trial->strategy());
      if (time_us.ok()) trial->add_samples_us(*time_us);
      HONE_RETURN_IF_ERROR(NoteFailure(*trial, time_us.status()));
    }
    return OkStatus();
  }));
  Devices& devices = resources().devices;
  const auto crowded = [&](const v1::Device* part) { return devices.turns().Crowded(part->id()); };
  if (crowded(&devices.cpu()) || std::ranges::any_of(devices.CardsOf(query_.device), crowded)) {
    for (v1::Trial& trial : trials) trial.set_disturbed(!trial.has_failure());
  }
  return trials;
}

Status PlacementMeasurer::Learn() {
  HONE_RETURN_IF_ERROR(kernels::FillOnHost(check_, query_.instance.problem(), tensors_.tensors()));
  HONE_RETURN_IF_ERROR(RunUs(MakeStrategy(v1::STRATEGY_KIND_GPU, "gpu"), tensors_).status());
  for (const std::span<char> output : outputs())
    expected_.emplace_back(output.data(), output.size());
  return OkStatus();
}

// Both sides may be off by what the check allows.
Status PlacementMeasurer::Verify(const v1::Strategy& placement) {
  if (verified_.contains(StrategyText(placement))) return OkStatus();
  const auto& tensors = query_.instance.problem().outputs();
  for (int i = 0; i < tensors.size(); ++i)
    std::ranges::fill(outputs()[i], static_cast<char>(IsDense(tensors[i]) ? kernels::kPoison : 0));
  HONE_RETURN_IF_ERROR(RunUs(placement, tensors_).status());
  for (int i = 0; i < tensors.size(); ++i) {
    const int size = ElementBytes(tensors[i].dtype());
    const kernels::Sweep match{.kind = kernels::Sweep::kMatch,
                               .dtype = tensors[i].dtype(),
                               .data = outputs()[i].data(),
                               .count = std::ssize(outputs()[i]) / size,
                               .expected = expected_[i].data(),
                               .element_bytes = size,
                               .relative = 2 * kernels::AllowanceOf(check_, i).relative(),
                               .absolute = 2 * kernels::AllowanceOf(check_, i).absolute()};
    HONE_RETURN_IF_ERROR(
        kernels::ErrorOf(kernels::SweepPart(match, 0, 1), match.count, "output elements"));
  }
  verified_.insert(StrategyText(placement));
  return OkStatus();
}

// A real call's outputs have no pages yet. Threads on the CPU fault them in side by side, and the
// copy from a GPU does so alone.
StatusOr<double> PlacementMeasurer::RunAfreshUs(const v1::Strategy& placement) {
  const v1::Problem& problem = query_.instance.problem();
  HONE_ASSIGN_OR_RETURN(const SharedTensors fresh, SharedTensors::Create(problem, INT64_MAX));
  for (int input = 0; input < problem.inputs_size(); ++input)
    std::ranges::copy(tensors_.tensors()[input], fresh.tensors()[input].begin());
  return RunUs(placement, fresh);
}

// A real call plans its lanes too.
StatusOr<double> PlacementMeasurer::RunUs(const v1::Strategy& placement,
                                          const SharedTensors& tensors) {
  const ResidentInputs none;
  const Execution execution{v1::Query::default_instance(), query_, v1::ON_MISS_WAIT, none, tensors};
  const Clock::time_point start = Clock::now();
  HONE_ASSIGN_OR_RETURN(const std::vector<Lane> lanes,
                        planner_.Placed(execution, placement, caller_));
  Seconds took = Clock::now() - start;
  HONE_RETURN_IF_ERROR(WithDevice([&] {
    HONE_ASSIGN_OR_RETURN(const LaneRunner::Outcome outcome, runner_.Run(execution, lanes, true));
    took += outcome.took;
    return OkStatus();
  }));
  return 1e6 * took.count();
}

std::span<const std::span<char>> PlacementMeasurer::outputs() const {
  return std::span(tensors_.tensors()).subspan(query_.instance.problem().inputs_size());
}

}  // namespace hone::server
