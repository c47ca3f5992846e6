#include "kernels/measure/testbed.h"

#include <algorithm>

#include "tuning/tensor.h"

namespace hone {
namespace {

// Wide enough that a stray row of a large matrix still lands in it.
constexpr int64_t kGuardBytes = int64_t{128} * 1024;

}  // namespace

StatusOr<std::unique_ptr<Testbed>> Testbed::Open(Device& device, Instruments& instruments,
                                                 const v1::Problem& problem,
                                                 const Launcher& reference,
                                                 const std::vector<worker::Check>& checks,
                                                 bool reference_on_host) {
  std::unique_ptr<Testbed> testbed(new Testbed({device, instruments, problem}));
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    const auto slot = std::ssize(testbed->tensors_);
    HONE_ASSIGN_OR_RETURN(testbed->tensors_.emplace_back(),
                          testbed->Allocate(SpanBytes(*tensor), tensor->alignment()));
    testbed->bench_.addresses.push_back(testbed->tensors_.back().data);
    testbed->names_.push_back(slot < problem.inputs_size() ? fmt::format("input {}", slot + 1)
                                                           : "its output");
  }
  testbed->in_place_ = testbed->bench_.addresses;
  HONE_ASSIGN_OR_RETURN(testbed->workspace_,
                        testbed->Allocate(reference.workspace_bytes(), kMaxAlignment));
  for (const worker::Check& check : checks)
    HONE_RETURN_IF_ERROR(testbed->AddJudge(check, reference, reference_on_host));
  HONE_RETURN_IF_ERROR(device.Wait());
  return testbed;
}

Status Testbed::Verify(const Launcher& candidate) {
  if (candidate.workspace_bytes() > workspace_.bytes) {
    HONE_ASSIGN_OR_RETURN(workspace_, Allocate(candidate.workspace_bytes(), kMaxAlignment));
  }
  for (const std::unique_ptr<Judge>& judge : judges_) {
    unharmed_ = false;
    HONE_RETURN_IF_ERROR(Prime(*judge));
    HONE_RETURN_IF_ERROR(
        candidate.Launch(bench_.addresses, workspace_.data, bench_.device.stream()));
    HONE_RETURN_IF_ERROR(bench_.device.Wait());
    HONE_RETURN_IF_ERROR(CheckSurroundings(*judge, candidate.workspace_bytes()));
    // Rivals are timed on the last check's inputs, so those must be in place.
    unharmed_ = judge == judges_.back();
    for (int output = 0; output < bench_.problem.outputs_size(); ++output)
      HONE_RETURN_IF_ERROR(judge->CheckOutput(output));
  }
  return OkStatus();
}

StatusOr<std::vector<double>> Testbed::Time(std::span<const Launcher* const> candidates,
                                            bool warm) {
  std::vector<Launch> launches;
  for (const Launcher* candidate : candidates)
    launches.emplace_back([this, candidate] { return Run(*candidate); });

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

Status Testbed::AddJudge(const worker::Check& check, const Launcher& reference, bool on_host) {
  std::unique_ptr<Judge>& judge = judges_.emplace_back();
  if (check.operands().empty()) {
    judge = NewSeededJudge(bench_, check, judges_.size() - 1);
  } else {
    HONE_ASSIGN_OR_RETURN(judge, NewSampleJudge(bench_, check, on_host));
  }
  for (int slot = 0; slot < check.operands_size(); ++slot) {
    names_[slot] = check.operands(slot).name();
    in_place_[std::ranges::find(names_, names_[slot]) - names_.begin()] = tensors_[slot].data;
  }
  HONE_RETURN_IF_ERROR(Prime(*judge));
  HONE_RETURN_IF_ERROR(judge->Learn(reference, workspace_.data));
  // A caller's reference may be at fault too.
  return check.operands().empty() ? OkStatus() : CheckSurroundings(*judge, workspace_.bytes);
}

Status Testbed::Prime(Judge& judge) {
  for (const Guarded& output : std::span(tensors_).subspan(bench_.problem.inputs_size()))
    HONE_RETURN_IF_ERROR(bench_.device.Set(output.data, kPoison, output.bytes));
  HONE_RETURN_IF_ERROR(bench_.device.Set(workspace_.data, kPoison, workspace_.bytes));
  return judge.FillInputs();
}

Status Testbed::CheckSurroundings(Judge& judge, int64_t workspace_bytes) {
  for (int input = 0; input < bench_.problem.inputs_size(); ++input) {
    HONE_ASSIGN_OR_RETURN(const Findings changed, judge.FindChanged(input));
    if (changed.faults > 0)
      return Error(Code::kDataLoss, "it changed {} elements of {}", changed.faults, names_[input]);
  }
  for (size_t slot = 0; slot < tensors_.size(); ++slot)
    HONE_RETURN_IF_ERROR(CheckGuards(names_[slot], tensors_[slot]));
  return CheckGuards("its workspace",
                     {.memory = {}, .data = workspace_.data, .bytes = workspace_bytes});
}

Status Testbed::CheckGuards(const std::string& what, const Guarded& buffer) {
  for (char* const guard : {buffer.data - kGuardBytes, buffer.data + buffer.bytes}) {
    HONE_ASSIGN_OR_RETURN(
        const Findings findings,
        bench_.instruments.Run({.kind = Sweep::kFindWritten, .data = guard, .count = kGuardBytes}));
    if (findings.faults > 0)
      return Error(Code::kDataLoss, "it wrote {} bytes outside {}", findings.faults, what);
  }
  return OkStatus();
}

}  // namespace hone
