#include "kernels/measure/testbed.h"

#include <algorithm>

#include "tuning/tensor.h"

namespace hone {
namespace {

// Wide enough that a stray row of a large matrix still lands in it.
constexpr int64_t kGuardBytes = int64_t{128} * 1024;

static_assert(std::size(Sweep{}.shape) == kMaxRank);
static_assert(v1::DTYPE_F16 == 1 && v1::DTYPE_BF16 == 2 && v1::DTYPE_F32 == 3, "see WithElement");

}  // namespace

StatusOr<std::unique_ptr<Testbed>> Testbed::Open(Device& device, Instruments& instruments,
                                                 const v1::Problem& problem,
                                                 const Launcher& reference,
                                                 std::vector<worker::Check> checks) {
  std::unique_ptr<Testbed> testbed(new Testbed(device, instruments, problem, std::move(checks)));
  for (const v1::Tensor* tensor : TensorsOf(problem)) {
    HONE_ASSIGN_OR_RETURN(Guarded buffer,
                          testbed->Allocate(SpanBytes(*tensor), tensor->alignment()));
    testbed->addresses_.push_back(buffer.data);
    testbed->tensors_.push_back(std::move(buffer));
  }
  HONE_ASSIGN_OR_RETURN(testbed->workspace_,
                        testbed->Allocate(reference.workspace_bytes(), kMaxAlignment));
  HONE_RETURN_IF_ERROR(testbed->ComputeExpected(reference));
  return testbed;
}

Status Testbed::Verify(const Launcher& candidate) {
  if (candidate.workspace_bytes() > workspace_.bytes) {
    HONE_ASSIGN_OR_RETURN(workspace_, Allocate(candidate.workspace_bytes(), kMaxAlignment));
  }
  Guarded allowed = workspace_;
  allowed.bytes = candidate.workspace_bytes();
  for (size_t slot = problem_.inputs_size(); slot < tensors_.size(); ++slot) {
    HONE_RETURN_IF_ERROR(device_.Set(tensors_[slot].data, kPoison, tensors_[slot].bytes));
  }

  for (size_t check = 0; check < checks_.size(); ++check) {
    HONE_RETURN_IF_ERROR(FillInputs(check));
    HONE_RETURN_IF_ERROR(device_.Set(workspace_.data, kPoison, workspace_.bytes));
    HONE_RETURN_IF_ERROR(Run(candidate));
    HONE_RETURN_IF_ERROR(device_.Wait());

    for (int input = 0; input < problem_.inputs_size(); ++input) {
      HONE_ASSIGN_OR_RETURN(const Findings changed,
                            instruments_.Run(InputSweep(Sweep::kFindChanged, input, check)));
      if (changed.faults > 0) {
        return Error(Code::kDataLoss, "it changed {} elements of input {}", changed.faults,
                     input + 1);
      }
      HONE_RETURN_IF_ERROR(CheckGuards("an input", tensors_[input]));
    }
    for (int output = 0; output < problem_.outputs_size(); ++output) {
      HONE_RETURN_IF_ERROR(CheckOutput(output, check));
    }
    HONE_RETURN_IF_ERROR(CheckGuards("its workspace", allowed));
  }
  return OkStatus();
}

StatusOr<std::vector<double>> Testbed::Time(std::span<const Launcher* const> candidates,
                                            bool warm) {
  std::vector<Launch> launches;
  for (const Launcher* candidate : candidates) {
    launches.emplace_back([this, candidate] { return Run(*candidate); });
  }
  return instruments_.Time(launches, warm);
}

StatusOr<Testbed::Guarded> Testbed::Allocate(int64_t bytes, int alignment) {
  const int64_t before = kGuardBytes + alignment % kMaxAlignment;
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<char> memory,
                        device_.Allocate(before + bytes + kGuardBytes));
  HONE_RETURN_IF_ERROR(device_.Set(memory.get(), kPoison, before + bytes + kGuardBytes));
  return Guarded{.memory = memory, .data = memory.get() + before, .bytes = bytes};
}

Status Testbed::ComputeExpected(const Launcher& reference) {
  for (size_t check = 0; check < checks_.size(); ++check) {
    std::vector<void*> addresses(addresses_.begin(), addresses_.begin() + problem_.inputs_size());
    std::vector<std::shared_ptr<char>>& outputs = expected_.emplace_back();
    for (const v1::Tensor& output : problem_.outputs()) {
      HONE_ASSIGN_OR_RETURN(outputs.emplace_back(),
                            device_.Allocate(ElementCount(output) * ElementBytes(v1::DTYPE_F64)));
      addresses.push_back(outputs.back().get());
    }
    HONE_RETURN_IF_ERROR(FillInputs(check));
    HONE_RETURN_IF_ERROR(reference.Launch(addresses, workspace_.data, device_.stream()));
  }
  return device_.Wait();
}

// The gaps that an input's strides leave are filled too: reading one gives a wrong result.
Sweep Testbed::InputSweep(Sweep::Kind kind, int input, size_t check) const {
  const v1::DType dtype = problem_.inputs(input).dtype();
  return {.kind = kind,
          .dtype = dtype,
          .data = tensors_[input].data,
          .count = tensors_[input].bytes / ElementBytes(dtype),
          .seed = check * tensors_.size() + input,
          .small_integers = checks_[check].small_integers()};
}

Status Testbed::FillInputs(size_t check) {
  for (int input = 0; input < problem_.inputs_size(); ++input) {
    HONE_RETURN_IF_ERROR(instruments_.Run(InputSweep(Sweep::kFill, input, check)).status());
  }
  return OkStatus();
}

Status Testbed::Run(const Launcher& candidate) {
  return candidate.Launch(addresses_, workspace_.data, device_.stream());
}

Status Testbed::CheckOutput(int output, size_t check) {
  const v1::Tensor& tensor = problem_.outputs(output);
  const Guarded& buffer = tensors_[problem_.inputs_size() + output];
  Sweep compare{.kind = Sweep::kCompare,
                .dtype = tensor.dtype(),
                .data = buffer.data,
                .count = ElementCount(tensor),
                .expected = reinterpret_cast<const double*>(expected_[check][output].get()),
                .relative = checks_[check].relative(),
                .absolute = checks_[check].absolute(),
                .rank = tensor.shape_size()};
  std::ranges::copy(tensor.shape(), compare.shape);
  std::ranges::copy(tensor.strides(), compare.strides);
  HONE_ASSIGN_OR_RETURN(const Findings findings, instruments_.Run(compare));
  if (findings.unwritten > 0) {
    return Error(Code::kDataLoss, "{} of {} output elements are unwritten or NaN",
                 findings.unwritten, compare.count);
  }
  if (findings.faults > 0) {
    return Error(Code::kDataLoss,
                 "{} of {} output elements differ from the reference, by up to {:.3g}",
                 findings.faults, compare.count, std::bit_cast<double>(findings.worst));
  }
  // Comparing has poisoned the elements again, so anything else that shows was written in a gap.
  HONE_RETURN_IF_ERROR(CheckUntouched("its output", buffer.data, buffer.bytes));
  return CheckGuards("its output", buffer);
}

Status Testbed::CheckUntouched(const char* what, void* data, int64_t bytes) {
  HONE_ASSIGN_OR_RETURN(
      const Findings findings,
      instruments_.Run({.kind = Sweep::kFindWritten, .data = data, .count = bytes}));
  if (findings.faults == 0) return OkStatus();
  return Error(Code::kDataLoss, "it wrote {} bytes outside {}", findings.faults, what);
}

Status Testbed::CheckGuards(const char* what, const Guarded& buffer) {
  HONE_RETURN_IF_ERROR(CheckUntouched(what, buffer.data - kGuardBytes, kGuardBytes));
  return CheckUntouched(what, buffer.data + buffer.bytes, kGuardBytes);
}

}  // namespace hone
