// The usual epilogue. Constants: the type OUTPUT, and the fields of a FORMULA.
#pragma once

#include "kernels/device/destination.h"
#include "kernels/device/vector.cuh"

namespace hone::kernels {

constexpr Formula kFormula = {FORMULA};

// By v1::DType, for the types that a formula reads and writes.
template <int kDType>
auto AnElement() {
  if constexpr (kDType == 1) return F16{};
  if constexpr (kDType == 2) return Bf16{};
  if constexpr (kDType == 3) return float{};
  if constexpr (kDType == 4) return double{};
  if constexpr (kDType == 7) return int{};
}
template <int kDType>
using ElementOf = decltype(AnElement<kDType>());

struct Fused : DestinationWith<kFormula.term_count + kFormula.output_count - 1> {
  using Value = Accumulator<OUTPUT>;
  static constexpr bool kKeepsSums = kFormula.keeps_sums();
  static constexpr int kFurtherOutputs = kFormula.output_count - 1;

  Value operator()(Value sum, i64 batch, i64 row, i64 column) const {
    return Result<0>(sum, batch, row, column);
  }

  // This comes before the first output is written, which may be a term.
  __forceinline__ void WriteFurther(bool wanted, Value sum, i64 batch, i64 row, i64 column) const {
    Unroll<kFurtherOutputs>([&](auto number) {
      constexpr int kOutput = decltype(number){} + 1;
      constexpr Formula::Output kKind = kFormula.outputs[kOutput];
      ElementOf<kKind.dtype> element;
      Narrow(Result<kOutput>(sum, batch, row, column), element);
      auto& place = At<decltype(element)>(kFormula.term_count + kOutput - 1, kKind.spread, batch,
                                          row, column);
      if constexpr (sizeof element <= 4) {
        StoreIf(wanted, &place, element);
      } else if (wanted) {
        place = element;
      }
    });
  }

 private:
  // The compiler drops the steps that this output does not need.
  template <int kOutput>
  __forceinline__ Value Result(Value sum, i64 batch, i64 row, i64 column) const {
    constexpr int kLast = kFormula.outputs[kOutput].step;
    Value values[kLast + 1];
    Unroll<kLast + 1>([&](auto number) {
      constexpr Step kStep = kFormula.steps[decltype(number){}];
      Value& value = values[number];
      if constexpr (kStep.op == Op::kSum) {
        value = sum;
      } else if constexpr (kStep.op == Op::kTerm) {
        constexpr Formula::Term kTerm = kFormula.terms[kStep.detail];
        value = Widen(At<ElementOf<kTerm.dtype>>(kStep.detail, kTerm.spread, batch, row, column));
      } else if constexpr (kStep.op == Op::kAlpha || kStep.op == Op::kBeta) {
        value = Value(kStep.op == Op::kAlpha ? alpha : beta);
      } else if constexpr (kStep.op == Op::kConstant) {
        value = Value(kStep.constant());
      } else {
        value = Apply<kStep.op>(values[kStep.a], values[kStep.b], values[kStep.c]);
      }
    });
    return values[kLast];
  }
};

}  // namespace hone::kernels
