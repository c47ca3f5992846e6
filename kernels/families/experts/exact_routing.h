// The reference's steps around its products, for the host and the GPU. Its rows and output are f64.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

#include "kernels/families/experts/routing.h"

namespace hone::kernels::experts {

struct ExactStep {
  enum Kind : int { kEnds, kPlaces, kRows, kOutput };
  static constexpr int kRun = 128;  // Of a row's elements, which share a scale in fp8.

  Kind kind;
  int x_dtype, index_dtype, share_dtype;
  int rounds_to_fp8;

  i64 CountFor(const Routing& r) const {
    if (kind == kEnds) return r.experts;
    if (kind == kOutput) return i64{r.tokens} * r.hidden;
    return r.pairs() * (kind == kPlaces ? 1 : RunsOf(r));
  }

  void Do(const Routing& r, i64 index) const {
    if (kind == kEnds) {
      r.ends[index] = PairsBefore(r, index + 1, 0);
    } else if (kind == kPlaces) {
      const i64 expert = IndexOf(r, index);
      r.places[index] = expert >= 0 && expert < r.experts ? PairsBefore(r, expert, index) : -1;
    } else if (kind == kRows) {
      CopyRun(r, index / RunsOf(r), index % RunsOf(r) * kRun);
    } else {
      static_cast<double*>(r.output.data)[index] = Mixture(r, index / r.hidden, index % r.hidden);
    }
  }

 private:
  static i64 RunsOf(const Routing& r) { return (r.hidden + kRun - 1) / kRun; }

  static double ValueAt(const Matrix& matrix, int dtype, i64 row, i64 column) {
    return WithFloat(dtype, [&]<typename Element>(Element) -> double {
      return Widen(matrix.At<Element>(0, row, column));
    });
  }

  i64 IndexOf(const Routing& r, i64 pair) const {
    const u32 token = static_cast<u32>(pair) / r.top;
    const u32 choice = static_cast<u32>(pair) % r.top;
    return index_dtype == 8 ? r.indices.At<i64>(0, token, choice)
                            : r.indices.At<int>(0, token, choice);
  }

  // Those of earlier experts, and this one's before `pair`.
  int PairsBefore(const Routing& r, i64 expert, i64 pair) const {
    int count = 0;
    for (int other = 0; other < r.pairs(); ++other) {
      const i64 its = IndexOf(r, other);
      if (its >= 0 && its < (other < pair ? expert + 1 : expert)) ++count;
    }
    return count;
  }

  void CopyRun(const Routing& r, i64 pair, i64 first) const {
    if (r.places[pair] < 0) return;
    const i64 end = first + kRun < r.hidden ? first + kRun : r.hidden;
    double* const row = static_cast<double*>(r.rows) + r.places[pair] * r.pitch;
    double largest = 0;
    for (i64 i = first; i < end; ++i) {
      row[i] = ValueAt(r.x, x_dtype, pair / r.top.value, i);
      largest = fmax(largest, fabs(row[i]));
    }
    const float scale = static_cast<float>(largest) / 448;
    for (i64 i = first; rounds_to_fp8 != 0 && largest > 0 && i < end; ++i) {
      const double scaled = static_cast<float>(row[i]) / scale;
      const double step = ldexp(1.0, ilogb(fmax(fabs(scaled), 0x1p-6)) - 3);
      row[i] = rint(scaled / step) * step * scale;
    }
  }

  double Mixture(const Routing& r, i64 token, i64 column) const {
    double sum = 0;
    for (i64 choice = 0; choice < i64{r.top.value}; ++choice) {
      if (const int place = r.places[token * r.top.value + choice]; place >= 0) {
        sum += ValueAt(r.shares, share_dtype, token, choice) *
               static_cast<const double*>(r.rows)[place * r.pitch + column];
      }
    }
    return sum;
  }
};

}  // namespace hone::kernels::experts
