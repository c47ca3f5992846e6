#include "server/serve/executor.h"

#include <algorithm>
#include <ranges>

#include "tuning/tensor.h"

namespace hone {
namespace {

constexpr Seconds kStartAndCopies{120};        // What a call may take on top of its run.
constexpr int64_t kPieceRows = kMaxAlignment;  // Any multiple of so many keeps each piece aligned.

// A caller's host code never shares a process with another's data.
std::string ServingRole(const FamilyCode& code, const std::string& device) {
  return RoleFor(code, fmt::format("serve {}{}", device,
                                   code.has_foreign_host_code() ? " " + code.checksum : ""));
}

v1::Problem WithoutResidents(v1::Problem problem, const ResidentInputs& residents) {
  for (const int slot : std::views::keys(residents))
    *problem.mutable_inputs(slot) = *Canonical(MakeTensor(v1::DTYPE_U8, {0}));
  return problem;
}

}  // namespace

StatusOr<SharedTensors> Executor::NewTensors(const Question& question,
                                             const ResidentInputs& residents) const {
  return SharedTensors::Create(WithoutResidents(question.subject.problem(), residents),
                               config_.max_execute_mib << 20);
}

StatusOr<v1::Answer> Executor::Execute(const Execution& execution, const Caller& caller,
                                       bool insist) {
  const Subject& subject = execution.question.subject;
  if (subject.joining().pieces == nullptr || !execution.residents.contains(1) || subject.empty())
    return RunWhole(execution, caller);
  const int64_t rows = subject.problem().inputs(1).shape(0);
  // The other half is for the workspace.
  const int64_t room = config_.memory_limit_mib == 0 ? INT64_MAX : config_.memory_limit_mib << 19;
  for (int64_t pieces = CeilDiv(execution.residents.at(1).bytes, room);; pieces *= 2) {
    const int64_t each = RoundUp(CeilDiv(rows, pieces), kPieceRows);
    StatusOr<v1::Answer> answer =
        each >= rows ? RunWhole(execution, caller) : RunInPieces(execution, caller, each);
    if (!absl::IsResourceExhausted(answer.status()) || !insist || each == kPieceRows) return answer;
  }
}

void Executor::ForgetDropped() {
  for (const v1::Device& device : machinery_.devices.all().devices()) {
    const std::string role = ServingRole({}, device.id());
    const StatusOr<Devices::Turn> turn = machinery_.devices.TakeTurn(device.id());
    if (!turn.ok() || !machinery_.workers.HasIdle(role)) continue;
    worker::Request request = machinery_.RequestFor(device.id());
    const std::vector<uint64_t> ids = residents_.Ids();
    request.mutable_hold()->mutable_others()->Assign(ids.begin(), ids.end());
    // A worker that fails has ended, which frees them too.
    machinery_.workers.Call(role, request, kStartAndCopies).IgnoreError();
  }
}

StatusOr<v1::Answer> Executor::RunWhole(const Execution& execution, const Caller& caller) {
  const Subject& subject = execution.question.subject;
  HONE_ASSIGN_OR_RETURN(v1::Answer answer,
                        resolver_.Resolve(execution.question, execution.on_miss, caller));
  worker::Request request = machinery_.RequestFor(execution.question.device.id());
  worker::Run& run = *request.mutable_run();
  *run.mutable_problem() = WithoutResidents(subject.problem(), execution.residents);
  HONE_ASSIGN_OR_RETURN(*run.mutable_program(), machinery_.modules.ProgramOf(
                                                    answer.plan(), ModuleCache::TargetOf(subject)));
  for (const auto& [slot, part] : execution.residents) {
    worker::Run::Held& held = *run.add_held();
    held.set_slot(slot);
    held.set_id(part.resident->id);
    held.set_offset(part.offset);
    held.set_bytes(part.bytes);
  }
  HONE_RETURN_IF_ERROR(Deliver(execution, request));
  ++counters_.launches;
  return answer;
}

StatusOr<v1::Answer> Executor::RunInPieces(const Execution& whole, const Caller& caller,
                                           int64_t rows_each) {
  const v1::Problem& problem = whole.question.subject.problem();
  const int64_t rows = problem.inputs(1).shape(0);
  const int64_t row_bytes = whole.residents.at(1).bytes / rows;
  v1::Query query = whole.query;
  query.mutable_problem()->clear_outputs();
  ResidentInputs residents = whole.residents;
  v1::Answer answer;
  for (int64_t first = 0; first < rows; first += rows_each) {
    const int64_t count = std::min(rows_each, rows - first);
    query.mutable_problem()->mutable_inputs(1)->set_shape(0, count);
    residents[1] = {whole.residents.at(1).resident, first * row_bytes, count * row_bytes};
    HONE_ASSIGN_OR_RETURN(Question question, resolver_.Check(query, caller.user));
    question.executes = true;
    HONE_ASSIGN_OR_RETURN(const SharedTensors tensors, NewTensors(question, residents));
    for (int slot = 0; slot < problem.inputs_size(); ++slot)
      std::ranges::copy(whole.tensors.tensors()[slot], tensors.tensors()[slot].begin());
    HONE_ASSIGN_OR_RETURN(answer,
                          RunWhole({query, question, whole.on_miss, residents, tensors}, caller));
    whole.question.subject.joining().pieces(problem, first, count, tensors.tensors(),
                                            whole.tensors.tensors());
  }
  answer.clear_plan();
  return answer;
}

// A worker says when it lacks a resident tensor, as a new one does.
Status Executor::Deliver(const Execution& execution, const worker::Request& request) {
  const std::string& device = execution.question.device.id();
  const std::string role = ServingRole(execution.question.subject.code(), device);
  const auto call = [&](const worker::Request& sent, const SharedTensors& attached) {
    return machinery_.workers
        .Call(role, sent, config_.trial_timeout + kStartAndCopies, attached.fd())
        .status();
  };
  HONE_ASSIGN_OR_RETURN(const Devices::Turn turn, machinery_.devices.TakeTurn(device));
  Status status = call(request, execution.tensors);
  if (!absl::IsNotFound(status) || execution.residents.empty()) return status;
  const std::vector<uint64_t> kept = residents_.Ids();
  worker::Request holding = machinery_.RequestFor(device);
  worker::Hold& hold = *holding.mutable_hold();
  hold.mutable_others()->Assign(kept.begin(), kept.end());
  for (const ResidentPart& part : std::views::values(execution.residents)) {
    hold.set_id(part.resident->id);
    *hold.mutable_tensor() = part.resident->tensor;
    HONE_RETURN_IF_ERROR(call(holding, part.resident->memory));
    hold.add_others(part.resident->id);  // It may have been dropped since the call began.
  }
  return call(request, execution.tensors);
}

}  // namespace hone
