#include <algorithm>
#include <bit>
#include <set>

#include "kernels/measure/judge.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels {
namespace {

static_assert(std::size(Sweep{}.shape) == kMaxRank);
static_assert(v1::DTYPE_F16 == 1 && v1::DTYPE_BF16 == 2 && v1::DTYPE_F32 == 3 &&
                  v1::DTYPE_I8 == 5 && v1::DTYPE_I32 == 7 && v1::DTYPE_I64 == 8 &&
                  v1::DTYPE_F8E4M3 == 14 && v1::DTYPE_F8E5M2 == 15,
              "see WithElement");

int64_t RowsOf(const v1::Tensor& tensor) { return tensor.shape().empty() ? 1 : tensor.shape(0); }

void* RowAt(const v1::Tensor& tensor, void* data, int64_t row) {
  return static_cast<char*>(data) + row * tensor.strides(0) * ElementBytes(tensor.dtype());
}

// The gaps that strides leave are filled too: reading one gives a wrong result.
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
          .scale = check.scale(),
          .non_finite_share = input == 0 ? check.non_finite_share() : 0};
}

// Sweeps make up only the types that kernels compute in.
Status CheckSamples(const worker::Check& check, const v1::Problem& problem) {
  for (int input = 0; input < problem.inputs_size(); ++input) {
    const v1::Tensor& tensor = problem.inputs(input);
    if (check.samples().contains(input) ? std::ssize(check.samples().at(input)) != SpanBytes(tensor)
                                        : !IsElement(tensor.dtype()))
      return Error(Code::kFailedPrecondition, "its family has no sample that fits input {}, {}",
                   input + 1, TensorText(tensor));
  }
  return OkStatus();
}

class SeededJudge final : public Judge {
 public:
  SeededJudge(const Bench& bench, worker::Check check, uint64_t seed)
      : bench_(bench),
        check_(std::move(check)),
        seed_(seed),
        rows_(RowsOf(bench.problem.outputs(0))),
        slab_rows_(RowsOf(bench.slab.outputs(0))) {}

  Status UploadSamples() {
    for (const auto& [input, bytes] : check_.samples()) {
      HONE_ASSIGN_OR_RETURN(samples_[input], bench_.device.Allocate(std::ssize(bytes)));
      HONE_RETURN_IF_ERROR(
          bench_.device.Copy(samples_[input].get(), bytes.data(), std::ssize(bytes)));
    }
    return OkStatus();
  }

  Status FillInputs() override {
    for (int input = 0; input < inputs(); ++input) {
      HONE_RETURN_IF_ERROR(samples_.contains(input)
                               ? bench_.device.QueueCopy(bench_.addresses[input],
                                                         samples_[input].get(),
                                                         SpanBytes(bench_.problem.inputs(input)))
                               : bench_.instruments.Fill(Filling(input)));
    }
    return OkStatus();
  }

  // Of several slabs it runs the first, so that no candidate is blamed for a faulty reference.
  Status Learn(void* workspace) override {
    for (const v1::Tensor& output : bench_.slab.outputs()) {
      HONE_ASSIGN_OR_RETURN(
          expected_.emplace_back(),
          bench_.device.Allocate(ElementCount(output) * ElementBytes(v1::DTYPE_F64) *
                                 (check_.has_sum_error() ? 2 : 1)));
    }
    return QueueReference(0, workspace);
  }

  Sweep InputSweep(int input) const override {
    if (samples_.contains(input))
      return ExactMatch(bench_.problem.inputs(input), bench_.addresses[input],
                        samples_.at(input).get());
    Sweep sweep = Filling(input);
    sweep.kind = Sweep::kFindChanged;
    return sweep;
  }

  std::vector<Sweep> OutputSweeps() const override {
    if (slab_rows_ == rows_) return Comparisons(0, 0);
    std::vector<Sweep> digests;
    digests.reserve(outputs());
    for (int output = 0; output < outputs(); ++output)
      digests.push_back(OverSpan(Sweep::kDigest, output));
    return digests;
  }

  Status CheckOutputs(std::span<const Findings> findings, void* workspace) override {
    if (slab_rows_ == rows_) return ErrorOfComparisons(findings);
    std::vector<u64> digests;
    for (const Findings& of_output : findings)
      digests.insert(digests.end(), {of_output.digest_low, of_output.digest_high});
    if (passed_.contains(digests)) return OkStatus();
    HONE_RETURN_IF_ERROR(CompareSlabs(workspace));
    if (passed_.size() == kMostDigests) passed_.clear();
    passed_.insert(std::move(digests));
    return OkStatus();
  }

 private:
  static constexpr size_t kMostDigests = 4096;  // A racy candidate adds one each time.

  int inputs() const { return bench_.problem.inputs_size(); }
  int outputs() const { return bench_.problem.outputs_size(); }
  void* AddressOfOutput(int output) const { return bench_.addresses[inputs() + output]; }

  Sweep Filling(int input) const {
    return FillingOf(check_, bench_.problem, input, bench_.addresses[input], seed_);
  }

  Sweep OverSpan(Sweep::Kind kind, int output) const {
    return {.kind = kind,
            .data = AddressOfOutput(output),
            .count = SpanBytes(bench_.problem.outputs(output))};
  }

  // For the slab that starts at the row `first`.
  Status QueueReference(int64_t first, void* workspace) const {
    std::vector<void*> addresses(bench_.addresses.begin(), bench_.addresses.begin() + inputs());
    if (first > 0) addresses[0] = RowAt(bench_.problem.inputs(0), addresses[0], first);
    for (const std::shared_ptr<char>& expected : expected_) addresses.push_back(expected.get());
    const double sum_error = check_.sum_error();
    const void* const scalar = &sum_error;
    return bench_.reference.Launch(addresses, workspace, bench_.device.stream(),
                                   {&scalar, check_.has_sum_error() ? 1U : 0U});
  }

  // The last slab ends with the last row, so it may overlap the one before.
  Status CompareSlabs(void* workspace) const {
    std::vector<Findings> totals;
    for (int64_t done = 0; done < rows_; done += slab_rows_) {
      const int64_t first = std::min(done, rows_ - slab_rows_);
      HONE_RETURN_IF_ERROR(QueueReference(first, workspace));
      HONE_ASSIGN_OR_RETURN(const std::vector<Findings> findings,
                            bench_.instruments.Run(Comparisons(first, done)));
      totals.resize(findings.size());
      for (size_t i = 0; i < totals.size(); ++i) totals[i].Merge(findings[i]);
    }
    return ErrorOfComparisons(totals);
  }

  // Two sweeps for each output. One compares the slab at the row `first`, from the row `done` on.
  // That poisons the elements again, so what the other finds after the last slab is in a gap.
  std::vector<Sweep> Comparisons(int64_t first, int64_t done) const {
    std::vector<Sweep> sweeps;
    for (int output = 0; output < outputs(); ++output) {
      const Sweep compare = Comparison(output, first, done);
      Sweep gaps = OverSpan(Sweep::kFindWritten, output);
      if (!compare.poisons || first + slab_rows_ < rows_) gaps.count = 0;
      sweeps.insert(sweeps.end(), {compare, gaps});
    }
    return sweeps;
  }

  Sweep Comparison(int output, int64_t first, int64_t done) const {
    const v1::Tensor& tensor = bench_.problem.outputs(output);
    const worker::Check::Allowance allowance = AllowanceOf(check_, output);
    Sweep sweep{.kind = Sweep::kCompare,
                .dtype = tensor.dtype(),
                .data = AddressOfOutput(output),
                .count = ElementCount(bench_.slab.outputs(output)),
                .expected = expected_[output].get(),
                .poisons = !IsDense(tensor),
                .relative = allowance.relative(),
                .absolute = allowance.absolute(),
                .rank = 1,
                .strides = {1}};
    if (check_.has_sum_error())
      sweep.allowances = static_cast<const double*>(sweep.expected) + sweep.count;
    if (!IsRowMajor(tensor)) {  // Each further dimension costs a division for every element.
      sweep.rank = tensor.shape_size();
      std::ranges::copy(tensor.shape(), sweep.shape);
      std::ranges::copy(tensor.strides(), sweep.strides);
    }
    if (done == 0) return sweep;
    if (sweep.count == ElementCount(tensor)) {  // It is not cut, so the first slab had all of it.
      sweep.count = 0;
      return sweep;
    }
    const int64_t overlap = (done - first) * (sweep.count / slab_rows_);
    sweep.data = RowAt(tensor, sweep.data, done);
    sweep.expected = static_cast<const double*>(sweep.expected) + overlap;
    if (sweep.allowances != nullptr) sweep.allowances += overlap;
    sweep.count -= overlap;
    return sweep;
  }

  Status ErrorOfComparisons(std::span<const Findings> findings) const {
    for (const v1::Tensor& output : bench_.problem.outputs()) {
      HONE_RETURN_IF_ERROR(ErrorOf(findings[0], ElementCount(output), "output elements"));
      if (findings[1].faults > 0)
        return Error(Code::kDataLoss, "it wrote {} bytes outside its output", findings[1].faults);
      findings = findings.subspan(2);
    }
    return OkStatus();
  }

  const Bench& bench_;
  const worker::Check check_;
  const uint64_t seed_;
  const int64_t rows_;
  const int64_t slab_rows_;
  std::map<int, std::shared_ptr<char>> samples_;  // By input.
  std::vector<std::shared_ptr<char>> expected_;   // By output, for one slab.
  std::set<std::vector<u64>> passed_;             // The digests of each right run's outputs.
};

}  // namespace

StatusOr<std::unique_ptr<Judge>> NewSeededJudge(const Bench& bench, worker::Check check,
                                                uint64_t seed) {
  HONE_RETURN_IF_ERROR(CheckSamples(check, bench.problem));
  auto judge = std::make_unique<SeededJudge>(bench, std::move(check), seed);
  HONE_RETURN_IF_ERROR(judge->UploadSamples());
  return judge;
}

Status FillOnHost(const worker::Check& check, const v1::Problem& problem,
                  std::span<const std::span<char>> inputs) {
  HONE_RETURN_IF_ERROR(CheckSamples(check, problem));
  for (int input = 0; input < problem.inputs_size(); ++input) {
    if (check.samples().contains(input)) {
      std::ranges::copy(check.samples().at(input), inputs[input].begin());
    } else {
      SweepPart(FillingOf(check, problem, input, inputs[input].data(), 0), 0, 1);
    }
  }
  return OkStatus();
}

worker::Check::Allowance AllowanceOf(const worker::Check& check, int output) {
  if (check.allowances().contains(output)) return check.allowances().at(output);
  worker::Check::Allowance allowance;
  allowance.set_relative(check.relative());
  allowance.set_absolute(check.absolute());
  return allowance;
}

Sweep ExactMatch(const v1::Tensor& tensor, void* data, const void* expected) {
  const int bytes = ElementBytes(tensor.dtype());
  return {.kind = Sweep::kMatch,
          .dtype = tensor.dtype(),
          .data = data,
          .count = SpanBytes(tensor) / bytes,
          .expected = expected,
          .element_bytes = bytes};
}

Status ErrorOf(const Findings& findings, int64_t count, std::string_view what) {
  if (findings.unwritten > 0)
    return Error(Code::kDataLoss, "{} of {} {} are unwritten or NaN", findings.unwritten, count,
                 what);
  if (findings.faults == 0) return OkStatus();
  return Error(Code::kDataLoss, "{} of {} {} differ from the reference, by up to {:.3g}",
               findings.faults, count, what, std::bit_cast<double>(findings.worst));
}

}  // namespace hone::kernels
