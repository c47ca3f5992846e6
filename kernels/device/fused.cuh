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

  Value operator()(Value sum, i64 batch, i64 row, i64 column) const {
    return Evaluate(sum, TermsAt(batch, row, column)).of[0];
  }

  // This comes before the first output is written, which may be a term.
  void WriteFurther(Value sum, i64 batch, i64 row, i64 column) const {
    const Results results = Evaluate(sum, TermsAt(batch, row, column));
    Unroll<kFormula.output_count, 1>([&](auto output) {
      Narrow(results.of[output], Further<decltype(output){}>(batch, row, column));
    });
  }

  // Has L2 fetch a strip's part of each whole tensor, so that all its lines are on their way at
  // once. Two lanes take each row.
  __forceinline__ void ExpectStrip(const Tile& strip, int width) const {
    Unroll<kFormula.term_count>([&](auto term) {
      constexpr Formula::Term kTerm = kFormula.terms[decltype(term){}];
      if constexpr (kTerm.spread.down && kTerm.spread.in_pairs) {
        constexpr int kLine = 128 / sizeof(ElementOf<kTerm.dtype>);
        const int row = min(strip.row + int(Lane() % kStripHeight), int(rows) - 1);
#pragma unroll
        for (int across = 0; across < width; across += 2 * kLine) {
          const int column = min(strip.column + min(across + int(Lane() / 16) * kLine, width - 1),
                                 int(columns) - 1);
          asm volatile(
              "prefetch.global.L2 [%0];" ::"l"(&Term<decltype(term){}>(strip.batch, row, column)));
        }
      }
    });
  }

  // All loads come before any store, so that none waits for one.
  template <int kCount>
  __forceinline__ void FinishBox(Value (&values)[kCount], const Tile& strip, int first) const {
    const Place place(strip, rows, columns);
    Terms terms[kCount];
    Unroll<kFormula.term_count>([&](auto term) { Read<decltype(term){}>(place, first, terms); });
    Results results[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      results[i] = Evaluate(values[i], terms[i]);
      values[i] = results[i].of[0];
    }
    Unroll<kFormula.output_count, 1>(
        [&](auto output) { Write<decltype(output){}>(place, first, results); });
  }

 private:
  struct Terms {
    Value of[kFormula.term_count > 0 ? kFormula.term_count : 1];
  };
  struct Results {
    Value of[kFormula.output_count];
  };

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

  __forceinline__ Terms TermsAt(i64 batch, i64 row, i64 column) const {
    Terms terms;
    Unroll<kFormula.term_count>(
        [&](auto term) { terms.of[term] = Widen(Term<decltype(term){}>(batch, row, column)); });
    return terms;
  }

  template <int kTerm, int kCount>
  __forceinline__ void Read(const Place& place, int first, Terms (&terms)[kCount]) const {
    constexpr Formula::Term kKind = kFormula.terms[kTerm];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int sum = first + i;
      if constexpr (!kKind.spread.in_pairs) {
        terms[i].of[kTerm] =
            Widen(Term<kTerm>(place.batch, place.NearestRow(sum), place.NearestColumn(sum)));
      } else if (!kKind.spread.down && !kKind.spread.jumps && i % 4 >= 2) {
        terms[i].of[kTerm] = terms[i - 2].of[kTerm];
      } else if (i % 2 == 0) {
        const auto pair = LoadIf<Run<ElementOf<kKind.dtype>, 2>>(
                              place.HasColumn(sum),
                              Base(Term<kTerm>(place.batch, place.NearestRow(sum), place.left)) +
                                  Place::Across(sum))
                              .Widened();
        terms[i].of[kTerm] = pair.values[0];
        terms[i + 1].of[kTerm] = pair.values[1];
      }
    }
  }

  template <int kOutput, int kCount>
  __forceinline__ void Write(const Place& place, int first,
                             const Results (&results)[kCount]) const {
    constexpr Formula::Output kKind = kFormula.outputs[kOutput];
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const int sum = first + i;
      const auto pair =
          PairOf<ElementOf<kKind.dtype>>(results[i].of[kOutput], results[i + 1].of[kOutput]);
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

  // The compiler drops the steps that the caller's outputs do not need.
  __forceinline__ Results Evaluate(Value sum, const Terms& terms) const {
    Value values[kFormula.size];
    Unroll<kFormula.size>([&](auto number) {
      constexpr Step kStep = kFormula.steps[decltype(number){}];
      Value& value = values[number];
      if constexpr (kStep.op == Op::kSum) {
        value = sum;
      } else if constexpr (kStep.op == Op::kTerm) {
        value = terms.of[kStep.detail];
      } else if constexpr (kStep.op == Op::kAlpha || kStep.op == Op::kBeta) {
        value = Value(kStep.op == Op::kAlpha ? alpha : beta);
      } else if constexpr (kStep.op == Op::kConstant) {
        value = Value(kStep.constant());
      } else {
        value = Apply<kStep.op>(values[kStep.a], values[kStep.b], values[kStep.c]);
      }
    });
    Results results;
    Unroll<kFormula.output_count>([&](auto output) {
      constexpr int kStep = kFormula.outputs[decltype(output){}].step;
      results.of[output] = values[kStep];
    });
    return results;
  }
};

}  // namespace hone::kernels
