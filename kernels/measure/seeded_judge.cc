#include <algorithm>
#include <bit>

#include "kernels/measure/judge.h"
#include "tuning/tensor.h"

namespace hone {
namespace {

static_assert(std::size(Sweep{}.shape) == kMaxRank);
static_assert(v1::DTYPE_F16 == 1 && v1::DTYPE_BF16 == 2 && v1::DTYPE_F32 == 3 &&
                  v1::DTYPE_I8 == 5 && v1::DTYPE_I32 == 7 && v1::DTYPE_I64 == 8 &&
                  v1::DTYPE_F8E4M3 == 14 && v1::DTYPE_F8E5M2 == 15,
              "see WithElement");

class SeededJudge final : public Judge {
 public:
  SeededJudge(const Bench& bench, worker::Check check, uint64_t seed)
      : bench_(bench), check_(std::move(check)), seed_(seed) {}

  Status FillInputs() override {
    for (int input = 0; input < bench_.problem.inputs_size(); ++input)
      HONE_RETURN_IF_ERROR(bench_.instruments.Run(InputSweep(Sweep::kFill, input)).status());
    return OkStatus();
  }

  Status Learn(const Launcher& reference, void* workspace) override {
    std::vector<void*> addresses = bench_.addresses;
    addresses.resize(bench_.problem.inputs_size());
    for (const v1::Tensor& output : bench_.problem.outputs()) {
      HONE_ASSIGN_OR_RETURN(
          expected_.emplace_back(),
          bench_.device.Allocate(ElementCount(output) * ElementBytes(v1::DTYPE_F64)));
      addresses.push_back(expected_.back().get());
    }
    return reference.Launch(addresses, workspace, bench_.device.stream());
  }

  StatusOr<Findings> FindChanged(int input) override {
    return bench_.instruments.Run(InputSweep(Sweep::kFindChanged, input));
  }

  Status CheckOutput(int output) override {
    const v1::Tensor& tensor = bench_.problem.outputs(output);
    Sweep compare{.kind = Sweep::kCompare,
                  .dtype = tensor.dtype(),
                  .data = bench_.addresses[bench_.problem.inputs_size() + output],
                  .count = ElementCount(tensor),
                  .expected = expected_[output].get(),
                  .relative = check_.relative(),
                  .absolute = check_.absolute(),
                  .rank = tensor.shape_size()};
    if (const auto own = check_.allowances().find(output); own != check_.allowances().end()) {
      compare.relative = own->second.relative();
      compare.absolute = own->second.absolute();
    }
    std::ranges::copy(tensor.shape(), compare.shape);
    std::ranges::copy(tensor.strides(), compare.strides);
    HONE_ASSIGN_OR_RETURN(const Findings findings, bench_.instruments.Run(compare));
    HONE_RETURN_IF_ERROR(ErrorOf(findings, compare.count, "output elements"));

    // Comparing has poisoned the elements again, so anything else that shows was written in a gap.
    HONE_ASSIGN_OR_RETURN(
        const Findings gaps,
        bench_.instruments.Run(
            {.kind = Sweep::kFindWritten, .data = compare.data, .count = SpanBytes(tensor)}));
    return gaps.faults == 0
               ? OkStatus()
               : Error(Code::kDataLoss, "it wrote {} bytes outside its output", gaps.faults);
  }

 private:
  Sweep InputSweep(Sweep::Kind kind, int input) const {
    Sweep sweep = FillingOf(check_, bench_.problem, input, bench_.addresses[input], seed_);
    sweep.kind = kind;
    return sweep;
  }

  const Bench& bench_;
  const worker::Check check_;
  const uint64_t seed_;
  std::vector<std::shared_ptr<char>> expected_;  // By output.
};

}  // namespace

std::unique_ptr<Judge> NewSeededJudge(const Bench& bench, worker::Check check, uint64_t seed) {
  return std::make_unique<SeededJudge>(bench, std::move(check), seed);
}

Sweep FillingOf(const worker::Check& check, const v1::Problem& problem, int input, void* data,
                uint64_t seed) {
  const v1::Tensor& tensor = problem.inputs(input);
  Sweep::Values values = check.small_integers() ? Sweep::kSmallIntegers : Sweep::kUniform;
  if (std::ranges::count(check.scales(), input) > 0) values = Sweep::kScales;
  return {.kind = Sweep::kFill,
          .dtype = tensor.dtype(),
          .data = data,
          .count = SpanBytes(tensor) / ElementBytes(tensor.dtype()),
          .seed = seed * (problem.inputs_size() + problem.outputs_size()) + input,
          .values = values,
          .scale = check.scale()};
}

Status ErrorOf(const Findings& findings, int64_t count, std::string_view what) {
  if (findings.unwritten > 0)
    return Error(Code::kDataLoss, "{} of {} {} are unwritten or NaN", findings.unwritten, count,
                 what);
  if (findings.faults == 0) return OkStatus();
  return Error(Code::kDataLoss, "{} of {} {} differ from the reference, by up to {:.3g}",
               findings.faults, count, what, std::bit_cast<double>(findings.worst));
}

}  // namespace hone
