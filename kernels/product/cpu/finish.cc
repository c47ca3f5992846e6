#include "kernels/product/cpu/finish.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hone/v1/problem.pb.h"

namespace hone::kernels::product {
namespace {

// Each step runs over so many columns at once, so that choosing it costs little.
constexpr i64 kRun = 64;
constexpr size_t kOps = static_cast<size_t>(Op::kWhere) + 1;

template <typename Value>
class RowWriter {
 public:
  RowWriter(const Formula& formula, const Destination& to, const SumRow& row)
      : formula_(formula), to_(to), row_(row) {}

  template <typename Sum>
  void Write(std::span<Sum> sums) {
    for (i64 first = 0; first < std::ssize(sums); first += kRun) {
      column_ = row_.column + first;
      count_ = std::min(kRun, std::ssize(sums) - first);
      // An integer wraps as a GPU's does.
      using Whole = std::conditional_t<std::is_integral_v<Value>, i64, Sum>;
      for (i64 j = 0; j < count_; ++j)
        values_[0][j] = static_cast<Value>(static_cast<Whole>(sums[first + j]));
      for (int i = 1; i < formula_.size; ++i) Take(formula_.steps[i], values_[i]);
      for (int i = 0; i < formula_.output_count; ++i)
        Store(formula_.outputs[i], to_.OutputAt(i, formula_.term_count));
    }
  }

 private:
  using Run = std::array<Value, kRun>;

  void Take(const Step& step, Run& values) {
    static constexpr auto kByOp = []<size_t... kOp>(std::index_sequence<kOp...>) {
      return std::array{&RowWriter::Take<static_cast<Op>(kOp)>...};
    }(std::make_index_sequence<kOps>());
    (this->*kByOp[static_cast<size_t>(step.op)])(step, values);
  }

  template <Op kOp>
  void Take(const Step& step, Run& values) {
    if constexpr (kOp == Op::kTerm) {
      WithRun(formula_.terms[step.detail].dtype, to_.more[step.detail],
              [&](i64 j, const auto& element) { values[j] = Widen(element); });
    } else if constexpr (kOp == Op::kAlpha || kOp == Op::kBeta) {
      values.fill(static_cast<Value>(kOp == Op::kAlpha ? to_.alpha : to_.beta));
    } else if constexpr (kOp == Op::kConstant) {
      values.fill(static_cast<Value>(step.constant()));
    } else if constexpr (kOp != Op::kSum) {
      const Value* const a = values_[step.a].data();
      const Value* const b = values_[step.b].data();
      const Value* const c = values_[step.c].data();
      for (i64 j = 0, count = count_; j < count; ++j) values[j] = Apply<kOp>(a[j], b[j], c[j]);
    }
  }

  void Store(const Formula::Output& output, const Matrix& matrix) const {
    const Run& values = values_[output.step];
    WithRun(output.dtype, matrix, [&](i64 j, auto& element) { Narrow(values[j], element); });
  }

  // Visits the matrix's elements of this run.
  void WithRun(int dtype, const Matrix& matrix, const auto& visit) const {
    WithElement(dtype, [&]<typename Element>(Element) {
      if constexpr (sizeof(Element) > 1 && kSame<Accumulator<Element>, Value>) {
        Element* const first = &matrix.At<Element>(row_.batch, row_.row, column_);
        const i64 stride = matrix.strides.column;
        for (i64 j = 0, count = count_; j < count; ++j) visit(j, first[j * stride]);
      }
    });
  }

  const Formula& formula_;
  const Destination& to_;
  const SumRow& row_;
  i64 column_ = 0;
  i64 count_ = 0;
  std::array<Run, kMostSteps> values_;  // By step.
};

}  // namespace

void WriteRow(const Formula& formula, const Destination& to, const SumRow& row) {
  if (const auto* const floats = std::get_if<std::span<float>>(&row.sums))
    return RowWriter<float>(formula, to, row).Write(*floats);
  const auto doubles = std::get<std::span<double>>(row.sums);
  switch (formula.outputs[0].dtype) {
    case v1::DTYPE_F64: return RowWriter<double>(formula, to, row).Write(doubles);
    case v1::DTYPE_I32: return RowWriter<int>(formula, to, row).Write(doubles);
    default: return RowWriter<float>(formula, to, row).Write(doubles);
  }
}

}  // namespace hone::kernels::product
