#include <cmath>

#include "kernels/launch/tolerance.h"
#include "kernels/measure/judge.h"
#include "kernels/measure/samples.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

static_assert(v1::DTYPE_F64 == 4 && v1::DTYPE_I8 == 5 && v1::DTYPE_U8 == 9, "see NumberOf");

// The reference has the candidates' own precision, and both may add in any order.
double DefaultRelative(v1::DType dtype) {
  switch (dtype) {
    case v1::DTYPE_F16: return 4e-3;
    case v1::DTYPE_BF16: return 3e-2;
    case v1::DTYPE_F32: return 1e-4;
    case v1::DTYPE_F64: return 1e-10;
    default: return 0;
  }
}

// Keeps on the device a copy of what each tensor should hold after a run.
class SampleJudge final : public Judge {
 public:
  SampleJudge(const Bench& bench, worker::Check check, bool on_host)
      : bench_(bench),
        check_(std::move(check)),
        on_host_(on_host),
        tensors_(TensorsOf(bench.problem)) {}

  Status Upload() {
    for (int slot = 0; slot < std::ssize(tensors_); ++slot) {
      const v1::Operand& operand = check_.operands(slot);
      HONE_ASSIGN_OR_RETURN(copies_.emplace_back(), bench_.device.Allocate(Bytes(slot)));
      if (IsLearnt(slot)) continue;
      const v1::Data& data = slot < inputs() ? operand.sample() : operand.expected();
      HONE_ASSIGN_OR_RETURN(const std::string bytes,
                            BytesOfData(check_, operand, data, *tensors_[slot]));
      HONE_RETURN_IF_ERROR(bench_.device.Copy(copies_[slot].get(), bytes.data(), Bytes(slot)));
    }
    return OkStatus();
  }

  Status FillInputs() override {
    for (int slot = 0; slot < inputs(); ++slot)
      HONE_RETURN_IF_ERROR(
          bench_.device.QueueCopy(bench_.addresses[slot], copies_[slot].get(), Bytes(slot)));
    return OkStatus();
  }

  Status Learn(void* workspace) override {
    std::vector<void*> addresses = bench_.addresses;
    std::vector<std::shared_ptr<char>> mirrors;
    for (int slot = 0; on_host_ && slot < std::ssize(tensors_); ++slot) {
      HONE_ASSIGN_OR_RETURN(mirrors.emplace_back(), OpenCpu()->Allocate(Bytes(slot)));
      addresses[slot] = mirrors.back().get();
      HONE_RETURN_IF_ERROR(
          bench_.device.Copy(addresses[slot], bench_.addresses[slot], Bytes(slot)));
    }
    HONE_RETURN_IF_ERROR(bench_.reference.Launch(addresses, workspace, bench_.device.stream()));
    HONE_RETURN_IF_ERROR(bench_.device.Wait());
    for (int slot = inputs(); slot < std::ssize(tensors_); ++slot) {
      if (IsLearnt(slot))
        HONE_RETURN_IF_ERROR(bench_.device.Copy(copies_[slot].get(), addresses[slot], Bytes(slot)));
      comparisons_.push_back(ComparisonOf(slot));
    }
    return OkStatus();
  }

  Sweep InputSweep(int input) const override { return MatchOf(input); }
  std::vector<Sweep> OutputSweeps() const override { return comparisons_; }

  Status CheckOutputs(std::span<const Findings> findings, void*) override {
    for (int output = 0; output < std::ssize(findings); ++output)
      HONE_RETURN_IF_ERROR(CheckOutput(output, findings[output]));
    return OkStatus();
  }

 private:
  Status CheckOutput(int output, Findings findings) const {
    const v1::Operand& operand = check_.operands(inputs() + output);
    const v1::Tolerance& tolerance = operand.tolerance();
    if (std::isinf(tolerance.absolute())) return OkStatus();
    if (findings.faults > 0 && !tolerance.summed() && !tolerance.has_absolute()) {
      HONE_ASSIGN_OR_RETURN(findings, AllowingForCancellation(comparisons_[output]));
    }
    if (!tolerance.summed() || findings.unwritten > 0)
      return ErrorOf(findings, comparisons_[output].count, "elements of " + operand.name());
    if (findings.differences <= tolerance.absolute()) return OkStatus();
    return Error(Code::kDataLoss, "the elements of {} differ from the reference by {:.3g} in all",
                 operand.name(), findings.differences);
  }

  int inputs() const { return bench_.problem.inputs_size(); }
  int64_t Bytes(int slot) const { return SpanBytes(*tensors_[slot]); }
  bool IsLearnt(int slot) const {
    return slot >= inputs() && !check_.operands(slot).has_expected();
  }

  Sweep MatchOf(int slot) const {
    return ExactMatch(*tensors_[slot], bench_.addresses[slot], copies_[slot].get());
  }

  Sweep ComparisonOf(int slot) const {
    const v1::Tolerance& tolerance = check_.operands(slot).tolerance();
    Sweep sweep = MatchOf(slot);
    if (tolerance.summed()) return sweep;
    const bool stated = tolerance.has_relative() || tolerance.has_absolute();
    sweep.relative = stated ? tolerance.relative() : DefaultRelative(tensors_[slot]->dtype());
    sweep.absolute = tolerance.absolute();
    return sweep;
  }

  // The same comparison, with the absolute tolerance that suits these outputs.
  StatusOr<Findings> AllowingForCancellation(Sweep sweep) const {
    sweep.wants_magnitudes = true;
    HONE_ASSIGN_OR_RETURN(std::vector<Findings> found, bench_.instruments.Run({&sweep, 1}));
    const v1::DType dtype{sweep.dtype};
    const double mean = found[0].magnitudes / static_cast<double>(sweep.count);
    sweep.absolute = sweep.relative * mean;
    if (IsFloat(dtype)) {
      const auto sample = [&](const void* data) {
        return SampleOf({const_cast<void*>(data), sweep.count * sweep.element_bytes},
                        std::bind_front(&Device::Copy, &bench_.device));
      };
      HONE_ASSIGN_OR_RETURN(const std::string actual, sample(sweep.data));
      HONE_ASSIGN_OR_RETURN(const std::string expected, sample(sweep.expected));
      sweep.absolute = AbsoluteTolerance(actual, expected, dtype, sweep.relative, mean);
    }
    HONE_ASSIGN_OR_RETURN(found, bench_.instruments.Run({&sweep, 1}));
    return found[0];
  }

  const Bench& bench_;
  const worker::Check check_;
  const bool on_host_;
  const std::vector<const v1::Tensor*> tensors_;
  std::vector<std::shared_ptr<char>> copies_;  // By slot.
  std::vector<Sweep> comparisons_;             // By output.
};

}  // namespace

StatusOr<std::unique_ptr<Judge>> NewSampleJudge(const Bench& bench, worker::Check check,
                                                bool on_host) {
  auto judge = std::make_unique<SampleJudge>(bench, std::move(check), on_host);
  HONE_RETURN_IF_ERROR(judge->Upload());
  return judge;
}

}  // namespace hone::kernels
