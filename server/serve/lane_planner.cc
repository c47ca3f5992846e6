#include "server/serve/lane_planner.h"

#include <ranges>

#include "server/resolve/answer.h"
#include "tuning/family/placement.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/parts.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::server {
namespace {

// Zero if it cannot be cut.
int64_t CutRows(const Execution& execution) {
  return execution.residents.contains(0) ? 0 : execution.query.instance.Rows();
}

}  // namespace

v1::Problem WithoutResidents(v1::Problem problem, const ResidentInputs& residents) {
  for (const int slot : std::views::keys(residents))
    *problem.mutable_inputs(slot) = *Canonical(MakeTensor(v1::DTYPE_U8, {0}));
  return problem;
}

StatusOr<Lane> LanePlanner::Whole(const Execution& execution, const v1::Device& device,
                                  const Caller& caller) const {
  return Part(execution, device, 0, CutRows(execution), [&](const CheckedQuery& batch) {
    StatusOr<v1::Answer> answer = resolver_.Resolve(batch, execution.on_miss, caller);
    if (!IsUnmeasured(answer.status()) || batch.instance.Rows() == execution.query.instance.Rows())
      return answer;
    // Whoever has tuned the whole problem ahead could not know its batches.
    const StatusOr<CheckedQuery> whole = checker_.Part(execution.query, 0, device);
    return whole.ok() && finder_.Peek(*whole).ok()
               ? resolver_.Resolve(batch, v1::ON_MISS_PREDICT, caller)
               : answer;
  });
}

StatusOr<std::vector<Lane>> LanePlanner::Placed(const Execution& execution,
                                                const v1::Strategy& placement,
                                                const Caller& caller) {
  const Devices& devices = resources_.devices;
  const v1::Device& card =
      *devices.CardsOf(execution.query.device).at(ParameterOf(placement, "card"));
  std::vector<Lane> lanes;
  const auto add = [&](StatusOr<Lane> lane) {
    if (!lane.ok()) return lane.status();
    lanes.push_back(*std::move(lane));
    return OkStatus();
  };
  if (placement.kind() == v1::STRATEGY_KIND_GPU) {
    HONE_RETURN_IF_ERROR(add(Whole(execution, card, caller)));
    return lanes;
  }
  const int64_t rows = CutRows(execution);
  const int64_t on_cpu =
      placement.kind() == v1::STRATEGY_KIND_HYBRID ? CpuRows(placement, rows) : rows;
  HONE_RETURN_IF_ERROR(add(Part(execution, devices.cpu(), 0, on_cpu,
                                [&](const CheckedQuery& part) { return OnCpu(part, placement); })));
  if (on_cpu == rows) return lanes;
  HONE_RETURN_IF_ERROR(
      add(Part(execution, card, on_cpu, rows - on_cpu, [&](const CheckedQuery& batch) {
        return resolver_.Resolve(batch, v1::ON_MISS_PREDICT, caller);
      })));
  return lanes;
}

StatusOr<Lane> LanePlanner::Part(const Execution& execution, const v1::Device& device,
                                 int64_t first, int64_t count, const Answerer& answer) const {
  const CheckedQuery& whole = execution.query;
  worker::Run run;
  *run.mutable_problem() = WithoutResidents(whole.instance.problem(), execution.residents);
  const int64_t batch = count == 0 || &device == &resources_.devices.cpu()
                            ? count
                            : BatchOf(run.problem(), device, count);
  if (batch != CutRows(execution)) {
    run.mutable_rows()->set_first(first);
    run.mutable_rows()->set_count(count);
    run.mutable_rows()->set_batch(batch);
  }
  for (const auto& [slot, part] : execution.residents) {
    worker::Run::Held& held = *run.add_held();
    held.set_slot(slot);
    held.set_id(part.resident->id);
    held.set_offset(part.offset);
    held.set_bytes(part.bytes);
  }
  StatusOr<CheckedQuery> query = checker_.Part(whole, run.rows().batch(), device);
  HONE_RETURN_IF_ERROR(query.status());
  HONE_ASSIGN_OR_RETURN(v1::Answer found, answer(*query));
  HONE_ASSIGN_OR_RETURN(*run.mutable_program(),
                        resources_.modules.ProgramOf(std::move(*found.mutable_plan()),
                                                     ModuleCache::TargetOf(query->instance)));
  found.clear_plan();
  return Lane{*std::move(query), std::move(found), std::move(run)};
}

// Batches are equal, so that one plan serves them all.
int64_t LanePlanner::BatchOf(const v1::Problem& problem, const v1::Device& card,
                             int64_t rows) const {
  int64_t free = resources_.devices.FreeBytes(card);
  for (int slot = 1; slot < problem.inputs_size(); ++slot) free -= SpanBytes(problem.inputs(slot));
  const int64_t most =
      BatchRows(config_.batch_size, config_.dynamic_batch_sizing, free, BytesOfRow(problem));
  return CeilDiv(rows, CeilDiv(rows, most));
}

// The CPU is not tuned for a placement, since that takes much longer than the GPU's tune.
StatusOr<v1::Answer> LanePlanner::OnCpu(const CheckedQuery& query, const v1::Strategy& placement) {
  StatusOr<v1::Answer> answer = finder_.Peek(query);
  if (answer.ok() && Fulfils(answer->strategy(), placement)) return answer;
  std::string name = query.key() + StrategyText(placement);
  for (const auto& [scalar, value] : query.instance.scalars()) name += value;
  const std::lock_guard lock(mutex_);
  if (const v1::Answer* guess = guesses_.Find(name)) return *guess;
  answer = DefaultAnswer(query.instance, query.constraints,
                         [&](const v1::Strategy& guess) { return Fulfils(guess, placement); });
  // A bucket's placement can name a team that the family does not have for this problem.
  if (!answer.ok()) answer = DefaultAnswer(query.instance, query.constraints);
  if (answer.ok()) guesses_.Put(std::move(name), *answer);
  return answer;
}

}  // namespace hone::server
