// The usual epilogue. Constants: the type OUTPUT, and the fields of a FORMULA.
#pragma once

#include "kernels/device/destination.h"
#include "kernels/device/run.cuh"
#include "kernels/device/store.h"
#include "kernels/device/strip.cuh"
#include "kernels/device/tile_order.h"
#include "kernels/device/vector.cuh"

namespace hone::kernels {

constexpr Formula kFormula = {FORMULA};

// Sets of steps, a bit for each.
struct StepSets {
  u64 terms = 0;
  u64 columnwise = 0;  // These depend on a term, and on nothing that differs between rows.
  u64 handed = 0;      // Those of them that another kind of step reads, or that are outputs.
};

constexpr bool IsColumnwise(Spread spread) {
  return spread.in_pairs && !spread.down && !spread.jumps;
}

constexpr StepSets kSets = [] {
  StepSets sets;
  u64 varying = 0;
  for (int i = 0; i < kFormula.size; ++i) {
    const Step& step = kFormula.steps[i];
    const int count = OperandsOf(step.op);
    const u64 read = u64{count > 0} << step.a | u64{count > 1} << step.b | u64{count > 2} << step.c;
    const bool is_term = step.op == Op::kTerm;
    const bool varies = is_term ? !IsColumnwise(kFormula.terms[step.detail].spread)
                                : step.op == Op::kSum || (read & varying) != 0;
    sets.terms |= u64{is_term} << i;
    sets.columnwise |= u64{!varies && (is_term || (read & sets.columnwise) != 0)} << i;
    sets.handed |= varies ? read & sets.columnwise : 0;
    varying |= u64{varies} << i;
  }
  for (int i = 0; i < kFormula.output_count; ++i)
    sets.handed |= sets.columnwise & u64{1} << kFormula.outputs[i].step;
  return sets;
}();

constexpr bool kAllHalves = [] {
  for (int i = 0; i < kFormula.output_count; ++i) {
    if (kFormula.outputs[i].dtype > 2) return false;
  }
  return true;
}();

// Calls body(Constant<number>) for each step in the set.
template <u64 kSet>
__forceinline__ void ForSteps(const auto& body) {
  Unroll<kFormula.size>([&](auto number) {
    if constexpr (kSet >> decltype(number){} & 1) body(number);
  });
}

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

  // A lane's pair of each columnwise term, for each 64 columns of a strip. The lanes work out what
  // follows from their own pairs alone, and hand that to each other. So a bias or a batch norm
  // waits for no load, and costs an element next to nothing.
  struct Ahead {
    Vector<8> pairs[kFormula.size][4];
  };

  Value operator()(Value sum, i64 batch, i64 row, i64 column) const {
    return Output<0>(ValuesAt(sum, batch, row, column));
  }

  // This comes before the first output is written, which may be a term.
  void WriteFurther(Value sum, i64 batch, i64 row, i64 column) const {
    const Values values = ValuesAt(sum, batch, row, column);
    Unroll<kFormula.output_count, 1>([&](auto output) {
      constexpr int kOutput = decltype(output){};
      Narrow(Output<kOutput>(values), Further<kOutput>(batch, row, column));
    });
  }

  __forceinline__ Ahead ExpectStrip(const Tile& strip, int width) const {
    Ahead ahead;
    ForSteps<kSets.terms>([&](auto number) {
      constexpr int kTerm = kFormula.steps[decltype(number){}].detail;
      constexpr Spread kSpread = kFormula.terms[kTerm].spread;
      if constexpr (IsColumnwise(kSpread)) {
#pragma unroll
        for (int across = 0; across < width; across += 64) {
          const int column = min(strip.column + across + 2 * int(Lane()), int(columns) - 2);
          reinterpret_cast<PairOfTerm<kTerm>&>(ahead.pairs[number][across / 64]) =
              PairOfTerm<kTerm>::Load(&Term<kTerm>(strip.batch, 0, column));
        }
      } else if constexpr (kSpread.down && kSpread.in_pairs) {
        Prefetch<kTerm>(strip, width);
      }
    });
    return ahead;
  }

  // All loads come before any store, so that none waits for one.
  template <int kCount>
  __forceinline__ void FinishBox(Value (&sums)[kCount], const Tile& strip, int first,
                                 const Ahead& ahead) const {
    constexpr u64 kRead = kSets.terms & ~kSets.columnwise;
    const Place place(strip, rows, columns);
    Values values[kCount];
    ForSteps<kRead>([&](auto number) { Read<decltype(number){}>(place, first, values); });
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i % 4 == 0) Hand(ahead, Place::Across(first + i), values + i);
      Evaluate<kRead | kSets.columnwise>(sums[i], values[i]);
      sums[i] = Output<0>(values[i]);
    }
    Unroll<kFormula.output_count, 1>(
        [&](auto output) { Write<decltype(output){}>(place, first, values); });
  }

 private:
  struct Values {
    Value of[kFormula.size];  // By step.
  };

  template <int kTerm>
  using PairOfTerm = Run<ElementOf<kFormula.terms[kTerm].dtype>, 2>;

  template <int kOutput>
  static Value Output(const Values& values) {
    return values.of[Constant<kFormula.outputs[kOutput].step>()];
  }

  // A thread's part of a strip. Its i-th sum lies a constant distance from its first, so a pair
  // costs a comparison and an access with no arithmetic.
  struct Place {
    __forceinline__ Place(const Tile& strip, int rows, int columns)
        : batch(strip.batch),
          top(strip.row + RowOfSum(0)),
          left(strip.column + ColumnOfSum(0)),
          rows(rows),
          columns(columns) {}

    static constexpr int Down(int i) { return i / 2 % 2 * 8; }
    static constexpr int Across(int i) { return i / 4 * 8 + i % 2; }
    bool HasRow(int i) const { return Down(i) < rows - top; }
    bool HasColumn(int i) const { return Across(i) < columns - left; }
    int NearestRow(int i) const { return min(top + Down(i), rows - 1); }
    int NearestColumn(int i) const { return min(left + Across(i), columns - 1); }

    int batch, top, left, rows, columns;
  };

  // Hides how the address came about. The compiler would otherwise share the sum of a column and a
  // constant between tensors, and then work out each of their addresses in full.
  template <typename Element>
  static __forceinline__ Element* Base(Element& element) {
    Element* address = &element;
    asm("" : "+l"(address));
    return address;
  }

  template <int kTerm>
  auto& Term(i64 batch, i64 row, i64 column) const {
    constexpr Formula::Term kKind = kFormula.terms[kTerm];
    return At<ElementOf<kKind.dtype>>(kTerm, kKind.spread, batch, row, column);
  }

  template <int kOutput>
  auto& Further(i64 batch, i64 row, i64 column) const {
    constexpr Formula::Output kKind = kFormula.outputs[kOutput];
    return At<ElementOf<kKind.dtype>>(kFormula.term_count + kOutput - 1, kKind.spread, batch, row,
                                      column);
  }

  __forceinline__ Values ValuesAt(Value sum, i64 batch, i64 row, i64 column) const {
    Values values;
    ForSteps<kSets.terms>([&](auto number) {
      values.of[number] =
          Widen(Term<kFormula.steps[decltype(number){}].detail>(batch, row, column));
    });
    Evaluate<kSets.terms>(sum, values);
    return values;
  }

  // Has L2 fetch a strip's part of a whole tensor, so that all its lines are on their way at once.
  // Two lanes take each row.
  template <int kTerm>
  __forceinline__ void Prefetch(const Tile& strip, int width) const {
    constexpr int kLine = 256 / sizeof(PairOfTerm<kTerm>);
    const int row = min(strip.row + int(Lane() % kStripHeight), int(rows) - 1);
#pragma unroll
    for (int across = 0; across < width; across += 2 * kLine) {
      const int column =
          min(strip.column + min(across + int(Lane() / 16) * kLine, width - 1), int(columns) - 1);
      asm volatile("prefetch.global.L2 [%0];" ::"l"(&Term<kTerm>(strip.batch, row, column)));
    }
  }

  // Gives four sums, `across` columns into the strip, their columnwise values. The compiler does
  // the lane's own work once for all 64 columns.
  __forceinline__ void Hand(const Ahead& ahead, int across, Values* four) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      Values own{};
      ForSteps<kSets.terms & kSets.columnwise>([&](auto number) {
        using Pair = PairOfTerm<kFormula.steps[decltype(number){}].detail>;
        own.of[number] =
            reinterpret_cast<const Pair&>(ahead.pairs[number][across / 64]).Widened().values[side];
      });
      Evaluate<kSets.terms>(0, own);
      ForSteps<kSets.handed>([&](auto number) {
        four[side].of[number] = four[side + 2].of[number] =
            __shfl_sync(~0u, own.of[number], across % 64 / 2 + Lane() % 4);
      });
    }
  }

  template <int kStep, int kCount>
  __forceinline__ void Read(const Place& place, int first, Values (&values)[kCount]) const {
    constexpr int kTerm = kFormula.steps[kStep].detail;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int sum = first + i;
      if constexpr (!kFormula.terms[kTerm].spread.in_pairs) {
        values[i].of[kStep] =
            Widen(Term<kTerm>(place.batch, place.NearestRow(sum), place.NearestColumn(sum)));
      } else if (i % 2 == 0) {
        const auto pair = LoadIf<PairOfTerm<kTerm>>(
                              place.HasColumn(sum),
                              Base(Term<kTerm>(place.batch, place.NearestRow(sum), place.left)) +
                                  Place::Across(sum))
                              .Widened();
        values[i].of[kStep] = pair.values[0];
        values[i + 1].of[kStep] = pair.values[1];
      }
    }
  }

  template <int kOutput, int kCount>
  __forceinline__ void Write(const Place& place, int first, const Values (&values)[kCount]) const {
    constexpr Formula::Output kKind = kFormula.outputs[kOutput];
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const int sum = first + i;
      const auto pair = PairOf<ElementOf<kKind.dtype>>(Output<kOutput>(values[i]),
                                                       Output<kOutput>(values[i + 1]));
      const auto store = [&](int next, auto* address, const auto& value) {
        StoreIf(place.HasRow(sum) && place.HasColumn(sum + next), address, value);
      };
      const auto at = [&](int across) {
        return &Further<kOutput>(place.batch, place.NearestRow(sum), place.left + across);
      };
      if constexpr (kKind.spread.in_pairs) {
        store(0, Base(*at(0)) + Place::Across(sum), pair);
      } else {
        store(0, at(Place::Across(sum)), pair.left);
        store(1, at(Place::Across(sum + 1)), pair.right);
      }
    }
  }

  // Works out the steps that are not given. The compiler drops those that the caller does not use.
  template <u64 kGiven>
  __forceinline__ void Evaluate(Value sum, Values& values) const {
    ForSteps<~kGiven>([&](auto number) {
      constexpr Step kStep = kFormula.steps[decltype(number){}];
      auto& of = values.of;
      if constexpr (kStep.op == Op::kSum) {
        of[number] = sum;
      } else if constexpr (kStep.op == Op::kAlpha || kStep.op == Op::kBeta) {
        of[number] = Value(kStep.op == Op::kAlpha ? alpha : beta);
      } else if constexpr (kStep.op == Op::kConstant) {
        of[number] = Value(kStep.constant());
      } else {
        of[number] = Apply<kStep.op, kAllHalves>(of[kStep.a], of[kStep.b], of[kStep.c]);
      }
    });
  }
};

}  // namespace hone::kernels
