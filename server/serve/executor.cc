#include "server/serve/executor.h"

#include <algorithm>

#include "tuning/problem/tensor.h"

namespace hone::server {
namespace {

constexpr int64_t kPieceUnits = kMaxAlignment;  // Any multiple of this keeps each piece aligned.

}  // namespace

StatusOr<SharedTensors> Executor::NewTensors(const CheckedQuery& query,
                                             const ResidentInputs& residents, bool for_caller) {
  const v1::Problem problem = WithoutResidents(query.instance.problem(), residents);
  if (!for_caller && !query.instance.code().submission) {
    if (std::optional<SharedTensors> tensors = blocks_.Take(problem)) return *std::move(tensors);
  }
  return SharedTensors::Create(problem, config_.max_execute_mib << 20);
}

StatusOr<v1::Answer> Executor::Execute(const Execution& execution, const Caller& caller,
                                       bool insist) {
  const ProblemInstance& instance = execution.query.instance;
  if (execution.query.max_error > 0) return RunAdaptively(execution, caller);
  const std::optional<Joining::Pieces>& pieces = instance.joining().pieces;
  if (!pieces || !execution.residents.contains(pieces->input) || instance.empty())
    return RunWhole(execution, caller);
  // The other half is for the workspace.
  const int64_t room = config_.memory_limit_mib == 0 ? INT64_MAX : config_.memory_limit_mib << 19;
  for (int64_t count = CeilDiv(execution.residents.at(pieces->input).bytes, room);; count *= 2) {
    const int64_t each = RoundUp(CeilDiv(pieces->units, count), kPieceUnits);
    StatusOr<v1::Answer> answer = each >= pieces->units
                                      ? RunWhole(execution, caller)
                                      : RunInPieces(execution, *pieces, each, caller);
    if (!absl::IsResourceExhausted(answer.status()) || !insist || each == kPieceUnits)
      return answer;
  }
}

// A call that has no placement, and cannot get one, goes to its machine's first GPU.
StatusOr<v1::Answer> Executor::RunWhole(const Execution& execution, const Caller& caller) {
  const CheckedQuery& query = execution.query;
  const v1::Device* device = &query.device;
  if (device->environment().kind() == v1::DEVICE_KIND_MACHINE) {
    device = query.instance.empty() ? &devices_.cpu() : devices_.CardsOf(*device).front();
    StatusOr<v1::Answer> placement = resolver_.Resolve(query, execution.on_miss, caller);
    if (!query.instance.empty() && !IsUnmeasured(placement.status())) {
      HONE_RETURN_IF_ERROR(placement.status());
      HONE_ASSIGN_OR_RETURN(const std::vector<Lane> lanes,
                            planner_.Placed(execution, placement->strategy(), caller));
      return RunLanes(execution, lanes, *std::move(placement));
    }
  }
  const StatusOr<Lane> lane = planner_.Whole(execution, *device, caller);
  HONE_RETURN_IF_ERROR(lane.status());
  return RunLanes(execution, {&*lane, 1}, std::nullopt);
}

StatusOr<v1::Answer> Executor::RunLanes(const Execution& execution, std::span<const Lane> lanes,
                                        std::optional<v1::Answer> placement) {
  const ProblemInstance& instance = execution.query.instance;
  HONE_ASSIGN_OR_RETURN(const LaneRunner::Outcome outcome, runner_.Run(execution, lanes, false));
  const bool placed = placement.has_value();
  v1::Answer answer = placed ? *std::move(placement) : lanes.front().answer;
  if (answer.label() != instance.label()) {
    if (answer.measured_on().empty() && answer.time_us() > 0)
      answer.set_measured_on(answer.label());
    answer.set_label(instance.label());
    answer.clear_plan();
  } else if (!placed && execution.wants_plan) {
    *answer.mutable_plan() = lanes.front().run.program().plan();
  }
  const auto profile = [&](const CheckedQuery& query, const v1::Strategy& strategy, int64_t calls,
                           v1::Sample sample) {
    sample.set_duration_us(sample.duration_us() / static_cast<double>(calls));
    google::protobuf::RepeatedPtrField<v1::Sample> samples;
    samples.Add(std::move(sample));
    if (execution.profiled && config_.profiling)
      observer_.Take(query, {strategy, v1::RUNNER_DAEMON, calls, samples});
  };
  for (size_t i = 0; i < lanes.size(); ++i) {
    const Lane& lane = lanes[i];
    v1::Lane& shown = *answer.add_lanes() = outcome.replies[i].lane();
    shown.set_device(lane.query.device.id());
    shown.set_rows(lane.run.has_rows() ? lane.run.rows().count() : instance.Rows());
    *shown.mutable_strategy() = lane.answer.strategy();
    counters_.launches += shown.batches();
    profile(lane.query, shown.strategy(), shown.batches(), outcome.replies[i].sample());
  }
  if (placed) {
    v1::Sample whole;
    whole.set_duration_us(1e6 * outcome.took.count());
    profile(execution.query, answer.strategy(), 1, std::move(whole));
  }
  return answer;
}

StatusOr<v1::Answer> Executor::RunInPieces(const Execution& whole, const Joining::Pieces& pieces,
                                           int64_t units_each, const Caller& caller) {
  const v1::Problem& problem = whole.query.instance.problem();
  const ResidentPart& input = whole.residents.at(pieces.input);
  const int64_t unit_bytes = input.bytes / pieces.units;
  v1::Query sent = whole.sent;
  ResidentInputs residents = whole.residents;
  v1::Answer answer;
  for (int64_t first = 0; first < pieces.units; first += units_each) {
    const int64_t count = std::min(units_each, pieces.units - first);
    *sent.mutable_problem() = pieces.cut(whole.sent.problem(), count);
    residents[pieces.input] = {input.resident, first * unit_bytes, count * unit_bytes};
    HONE_ASSIGN_OR_RETURN(const CheckedQuery query, checker_.CheckToExecute(sent, caller.user));
    HONE_ASSIGN_OR_RETURN(const SharedTensors tensors, NewTensors(query, residents));
    for (int slot = 0; slot < problem.inputs_size(); ++slot)
      std::ranges::copy(whole.tensors.tensors()[slot], tensors.tensors()[slot].begin());
    HONE_ASSIGN_OR_RETURN(
        answer, RunWhole({sent, query, whole.on_miss, residents, tensors, whole.profiled}, caller));
    pieces.join(problem, first, count, tensors.tensors(), whole.tensors.tensors());
  }
  return answer;
}

StatusOr<v1::Answer> Executor::RunAdaptively(const Execution& execution, const Caller& caller) {
  const auto run = [&](v1::Precision precision) -> StatusOr<v1::Answer> {
    v1::Query sent = execution.sent;
    sent.mutable_problem()->mutable_numerics()->set_precision(precision);
    HONE_ASSIGN_OR_RETURN(const CheckedQuery query, checker_.CheckToExecute(sent, caller.user));
    return RunWhole({sent, query, execution.on_miss, execution.residents, execution.tensors,
                     execution.profiled, execution.wants_plan},
                    caller);
  };
  HONE_ASSIGN_OR_RETURN(const Calibration calibration, calibrator_.Choose(execution, run));
  HONE_ASSIGN_OR_RETURN(v1::Answer answer, run(calibration.precision));
  answer.set_max_error(execution.query.max_error);
  answer.set_error(calibration.error);
  return answer;
}

}  // namespace hone::server
