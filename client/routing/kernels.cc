#include "client/routing/kernels.h"

#include <algorithm>
#include <future>

#include "tuning/live/contest.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::routing {
namespace {

constexpr double kRivalOnHostUs = 20;  // About what PyTorch takes to queue a product.

}  // namespace

Kernels::Kernels(std::vector<Part> parts, Connection connection)
    : parts_(std::move(parts)), connection_(std::move(connection)) {
  for (const Part& part : parts_) {
    const v1::Answer& answer = part.plan.answer;
    workspace_bytes_ = std::max(workspace_bytes_, part.plan.launcher.workspace_bytes());
    strategy_ += (strategy_.empty() ? "" : "; ") + StrategyText(answer.strategy());
    tuned_ = tuned_ && answer.revision() > 0;
    borrowed_ = borrowed_ || !answer.measured_on().empty();
    matches_default_ = matches_default_ && MatchesDefault(answer);
    ill_fitting_ =
        ill_fitting_ || (!MatchesDefault(answer) && answer.estimated_us() > kRivalOnHostUs);
  }
}

Status Kernels::Run(LibraryCall& call) const {
  const bool allocated = call.AllocateOutputs();
  const std::shared_ptr<char> workspace =
      allocated && workspace_bytes_ > 0 ? call.Allocate(workspace_bytes_) : nullptr;
  if (!allocated || (workspace_bytes_ > 0 && !workspace))
    return absl::ResourceExhaustedError("there was no memory for Hone's kernel");

  for (size_t i = 0; i < parts_.size(); ++i) {
    const Problem& problem = call.problems()[i];
    std::array<void*, Problem::kMostOperands> addresses{};
    std::ranges::transform(problem.operands(), addresses.begin(), &Operand::address);
    HONE_RETURN_IF_ERROR(
        call.gpu < 0 ? Execute(parts_[i], problem)
                     : parts_[i].plan.launcher.Launch(std::span(addresses).first(problem.count),
                                                      workspace.get(), call.stream()));
  }
  call.Finish();
  return OkStatus();
}

Status Kernels::Execute(const Part& part, const Problem& problem) const {
  const v1::Problem& asked = part.request.query().problem();
  if (!std::ranges::all_of(asked.outputs(), IsDense))
    return BadInput("an output on the host has gaps between its elements");
  std::vector<std::string_view> inputs;
  inputs.reserve(problem.inputs);
  for (int slot = 0; slot < problem.inputs; ++slot)
    inputs.emplace_back(static_cast<char*>(problem.slots[slot].address),
                        SpanBytes(asked.inputs(slot)));
  // On this thread, a call that may wait would end a contest's lease.
  auto executing =
      std::async(std::launch::async, [&] { return connection_.Execute(part.request, inputs); });
  HONE_ASSIGN_OR_RETURN(const Executed executed, executing.get());
  for (int i = 0; i < asked.outputs_size(); ++i)
    executed.outputs.at(i).copy(static_cast<char*>(problem.slots[problem.inputs + i].address),
                                SpanBytes(asked.outputs(i)));
  return OkStatus();
}

}  // namespace hone::routing
