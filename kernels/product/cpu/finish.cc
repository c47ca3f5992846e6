#include "kernels/product/cpu/finish.h"

#include <algorithm>
#include <array>
#include <utility>

namespace hone::kernels::product {
namespace {

// Each step runs over so many neighbours at once, so that choosing it costs little.
constexpr i64 kRun = 64;
constexpr i64 kLeastWidth = 8;  // In a narrower block, runs go down the columns.
constexpr size_t kOps = static_cast<size_t>(Op::kWhere) + 1;

template <typename Value>
class BlockWriter {
 public:
  BlockWriter(const Formula& formula, const Destination& to, const SumBlock& block, i64 first_row)
      : formula_(formula), to_(to), block_(block), first_row_(first_row) {}

  template <typename Sum>
  void Write(const View<Sum>& sums) {
    down_ = sums.columns < std::min(sums.rows, kLeastWidth) && to_.run.value == 1;
    for (i64 i = 0; i < sums.rows; i += down_ ? kRun : 1) {
      for (i64 j = 0; j < sums.columns; j += down_ ? 1 : kRun) {
        row_ = block_.top + i;
        column_ = block_.left + j;
        count_ = std::min(kRun, down_ ? sums.rows - i : sums.columns - j);
        WriteRun(&sums(i, j), down_ ? sums.row_stride : 1);
      }
    }
  }

 private:
  using Run = std::array<Value, kRun>;
  static constexpr int kOutput = -1;

  template <typename Sum>
  void WriteRun(const Sum* sums, i64 stride) {
    // An integer wraps as a GPU's does.
    using Whole = std::conditional_t<std::is_integral_v<Value>, i64, Sum>;
    for (i64 j = 0, count = count_; j < count; ++j)
      values_[0][j] = static_cast<Value>(static_cast<Whole>(sums[j * stride]));
    for (int i = 1; i < formula_.size; ++i) Take(formula_.steps[i], values_[i]);
    for (int i = 0; i < formula_.output_count; ++i) {
      const Run& values = values_[formula_.outputs[i].step];
      WithRun(formula_.outputs[i].dtype, i == 0 ? kOutput : formula_.term_count + i - 1,
              [&](i64 j, auto& element) { Narrow(values[j], element); });
    }
  }

  void Take(const Step& step, Run& values) {
    static constexpr auto kByOp = []<size_t... kOp>(std::index_sequence<kOp...>) {
      return std::array{&BlockWriter::Take<static_cast<Op>(kOp)>...};
    }(std::make_index_sequence<kOps>());
    (this->*kByOp[static_cast<size_t>(step.op)])(step, values);
  }

  template <Op kOp>
  void Take(const Step& step, Run& values) {
    if constexpr (kOp == Op::kTerm) {
      WithRun(formula_.terms[step.detail].dtype, static_cast<int>(step.detail),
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

  // Visits this run's elements of the output, or of one of the other matrices.
  void WithRun(int dtype, int number, const auto& visit) const {
    const Matrix& matrix = number == kOutput ? to_.output : to_.more[number].matrix;
    WithElement(dtype, [&]<typename Element>(Element) {
      if constexpr (sizeof(Element) > 1 && kSame<Accumulator<Element>, Value>) {
        Element* const first =
            number == kOutput
                ? &matrix.At<Element>(block_.batch, row_, column_)
                : &to_.At<Element>(number, kAnySpread, block_.batch, first_row_ + row_, column_);
        const i64 stride = down_ ? matrix.strides.row : matrix.strides.column;
        for (i64 j = 0, count = count_; j < count; ++j) visit(j, first[j * stride]);
      }
    });
  }

  const Formula& formula_;
  const Destination& to_;
  const SumBlock& block_;
  i64 first_row_;
  bool down_ = false;
  i64 row_ = 0;  // Where the run begins.
  i64 column_ = 0;
  i64 count_ = 0;
  std::array<Run, kMostSteps> values_;  // By step.
};

}  // namespace

void WriteBlock(const Formula& formula, const Destination& to, const SumBlock& block,
                i64 first_row) {
  const auto write = [&]<typename Value>(Value, const auto& sums) {
    BlockWriter<Value>(formula, to, block, first_row).Write(sums);
  };
  if (const auto* const floats = std::get_if<View<float>>(&block.sums)) {
    write(float{}, *floats);
    return;
  }
  WithElement(formula.outputs[0].dtype, [&]<typename Element>(Element) {
    write(Accumulator<Element>{}, std::get<View<double>>(block.sums));
  });
}

}  // namespace hone::kernels::product
