#include "kernels/measure/testbed.h"

#include <algorithm>

#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

// Wide enough that a stray row of a large matrix still lands in it.
constexpr int64_t kGuardBytes = int64_t{128} * 1024;

}  // namespace

StatusOr<std::unique_ptr<Testbed>> Testbed::Open(Device& device, Instruments& instruments,
                                                 const v1::Problem& problem,
                                                 const Launcher& reference,
                                                 const std::vector<worker::Check>& checks,
                                                 bool reference_on_host,
                                                 const std::optional<v1::Problem>& slab) {
  std::unique_ptr<Testbed> testbed(
      new Testbed({device, instruments, problem, reference, slab.value_or(problem)}));
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    const auto slot = std::ssize(testbed->tensors_);
    HONE_ASSIGN_OR_RETURN(testbed->tensors_.emplace_back(),
                          testbed->Allocate(SpanBytes(*tensor), tensor->alignment()));
    testbed->bench_.addresses.push_back(testbed->tensors_.back().data);
    testbed->names_.push_back(slot < problem.inputs_size() ? fmt::format("input {}", slot + 1)
                                                           : "its output");
  }
  testbed->in_place_ = testbed->bench_.addresses;
  HONE_RETURN_IF_ERROR(testbed->GrowWorkspace(0));
  for (const worker::Check& check : checks)
    HONE_RETURN_IF_ERROR(testbed->AddJudge(check, reference_on_host));
  HONE_RETURN_IF_ERROR(device.Wait());
  return testbed;
}

Status Testbed::Verify(const Launcher& candidate) {
  const int64_t workspace_bytes = candidate.workspace_bytes();
  HONE_RETURN_IF_ERROR(GrowWorkspace(workspace_bytes));
  for (const std::unique_ptr<Judge>& judge : judges_) {
    unharmed_ = false;
    HONE_RETURN_IF_ERROR(Prime(*judge, workspace_bytes));
    HONE_RETURN_IF_ERROR(
        candidate.Launch(bench_.addresses, workspace_.data, bench_.device.stream()));
    HONE_ASSIGN_OR_RETURN(const std::vector<Findings> findings,
                          Inspect(*judge, workspace_bytes, judge->OutputSweeps()));
    // Rivals are timed on the last check's inputs, so those must be in place.
    unharmed_ = judge == judges_.back();
    HONE_RETURN_IF_ERROR(judge->CheckOutputs(findings, workspace_.data));
  }
  return OkStatus();
}

StatusOr<std::vector<double>> Testbed::Time(std::span<const Launcher* const> candidates,
                                            bool warm) {
  std::vector<Launch> launches;
  for (const Launcher* candidate : candidates) {
    HONE_RETURN_IF_ERROR(GrowWorkspace(candidate->workspace_bytes()));
    launches.emplace_back([this, candidate] { return Run(*candidate); });
  }

  return bench_.instruments.Time(launches, warm, [&] {
    for (size_t slot = 0; slot < tensors_.size(); ++slot) {
      if (in_place_[slot] == tensors_[slot].data) continue;
      HONE_RETURN_IF_ERROR(
          bench_.device.QueueCopy(in_place_[slot], tensors_[slot].data, tensors_[slot].bytes));
    }
    return OkStatus();
  });
}

Status Testbed::Run(const Launcher& candidate) {
  return candidate.Launch(in_place_, workspace_.data, bench_.device.stream());
}

StatusOr<Testbed::Guarded> Testbed::Allocate(int64_t bytes, int alignment) {
  const int64_t before = kGuardBytes + alignment % kMaxAlignment;
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<char> memory,
                        bench_.device.Allocate(before + bytes + kGuardBytes));
  HONE_RETURN_IF_ERROR(bench_.device.Set(memory.get(), kPoison, before + bytes + kGuardBytes));
  return Guarded{.memory = memory, .data = memory.get() + before, .bytes = bytes};
}

// A judge may run the reference at any time, so there is always room for that too.
Status Testbed::GrowWorkspace(int64_t bytes) {
  bytes = std::max(bytes, bench_.reference.workspace_bytes());
  if (workspace_.memory && bytes <= workspace_.bytes) return OkStatus();
  workspace_ = {};  // The old and the new are never held together.
  HONE_ASSIGN_OR_RETURN(workspace_, Allocate(bytes, kMaxAlignment));
  return OkStatus();
}

Status Testbed::AddJudge(const worker::Check& check, bool on_host) {
  std::unique_ptr<Judge>& judge = judges_.emplace_back();
  if (check.operands().empty()) {
    HONE_ASSIGN_OR_RETURN(judge, NewSeededJudge(bench_, check, judges_.size() - 1));
  } else {
    HONE_ASSIGN_OR_RETURN(judge, NewSampleJudge(bench_, check, on_host));
  }
  for (int slot = 0; slot < check.operands_size(); ++slot) {
    names_[slot] = check.operands(slot).name();
    in_place_[std::ranges::find(names_, names_[slot]) - names_.begin()] = tensors_[slot].data;
  }
  HONE_RETURN_IF_ERROR(Prime(*judge, workspace_.bytes));
  HONE_RETURN_IF_ERROR(judge->Learn(workspace_.data));
  // A caller's reference may be at fault too.
  return check.operands().empty() ? OkStatus() : Inspect(*judge, workspace_.bytes, {}).status();
}

// The workspace's second guard follows what this run may use, where an earlier one may have
// written.
Status Testbed::Prime(Judge& judge, int64_t workspace_bytes) {
  for (const Guarded& output : std::span(tensors_).subspan(bench_.problem.inputs_size()))
    HONE_RETURN_IF_ERROR(bench_.device.Set(output.data, kPoison, output.bytes));
  HONE_RETURN_IF_ERROR(bench_.device.Set(workspace_.data, kPoison, workspace_bytes + kGuardBytes));
  return judge.FillInputs();
}

StatusOr<std::vector<Findings>> Testbed::Inspect(const Judge& judge, int64_t workspace_bytes,
                                                 std::vector<Sweep> sweeps) {
  const auto given = std::ssize(sweeps);
  const int inputs = bench_.problem.inputs_size();
  for (int input = 0; input < inputs; ++input) sweeps.push_back(judge.InputSweep(input));
  const auto add_guards = [&](const Guarded& buffer, int64_t bytes) {
    for (char* const guard : {buffer.data - kGuardBytes, buffer.data + bytes})
      sweeps.push_back({.kind = Sweep::kFindWritten, .data = guard, .count = kGuardBytes});
  };
  for (const Guarded& tensor : tensors_) add_guards(tensor, tensor.bytes);
  add_guards(workspace_, workspace_bytes);
  HONE_ASSIGN_OR_RETURN(std::vector<Findings> findings, bench_.instruments.Run(sweeps));

  const std::span<const Findings> changes = std::span(findings).subspan(given, inputs);
  for (int input = 0; input < inputs; ++input) {
    if (const u64 changed = changes[input].faults; changed > 0)
      return Error(Code::kDataLoss, "it changed {} elements of {}", changed, names_[input]);
  }
  const std::span<const Findings> guards = std::span(findings).subspan(given + inputs);
  for (size_t i = 0; i < guards.size(); ++i) {
    if (guards[i].faults == 0) continue;
    return Error(Code::kDataLoss, "it wrote {} bytes outside {}", guards[i].faults,
                 i / 2 < names_.size() ? names_[i / 2] : "its workspace");
  }
  findings.resize(given);
  return findings;
}

}  // namespace hone::kernels
