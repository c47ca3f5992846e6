// Lanes of a warp that go through vectors together.
//
// Constants: the METRIC; the type ELEMENT; WIDTH, the elements of one load, which divides the
// dimension.
#pragma once

#include "kernels/device/run.cuh"
#include "kernels/families/knn/search.h"

namespace hone::knn {

constexpr Metric kMetric = METRIC;
using Piece = Run<ELEMENT, WIDTH>;

// All of a warp's lanes call each method together.
template <int kLanes>
struct Gang {
  static int Place() { return threadIdx.x % kLanes; }

  static __forceinline__ Piece Load(const ELEMENT* row, const Sheet& sheet, int column) {
    return Piece::Load(row + (WIDTH > 1 ? column : column * sheet.stride));
  }

  // Calls visit(column, pieces) for this lane's share of some rows.
  template <int kUnrolled, int kRows, typename Visit>
  static __forceinline__ void Walk(const ELEMENT* const (&rows)[kRows], const Sheet& sheet, int dim,
                                   const Visit& visit) {
#pragma unroll kUnrolled
    for (int column = Place() * WIDTH; column < dim; column += kLanes * WIDTH) {
      Piece::Wide pieces[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) pieces[r] = Load(rows[r], sheet, column).Widened();
      visit(column, pieces);
    }
  }

  template <typename T>
  static __forceinline__ void Join(Metric m, T& sum) {
#pragma unroll
    for (int distance = kLanes / 2; distance > 0; distance /= 2)
      sum = Joined(m, sum, __shfl_xor_sync(~0u, sum, distance));
  }

  template <typename T>
  static __forceinline__ void Join(Moments<T>& moments) {
    if (kMetric == Metric::kPearson) Join(Metric::kDot, moments.sum);
    Join(Metric::kDot, moments.squares);
  }

  template <typename Kind, int kRows>
  static __forceinline__ void Survey(const ELEMENT* const (&rows)[kRows], const Sheet& sheet,
                                     int dim, Kind (&moments)[kRows]) {
    Walk<2>(rows, sheet, dim, [&](int, const auto& pieces) {
#pragma unroll
      for (int i = 0; i < kRows * WIDTH; ++i)
        moments[i % kRows].Add(kMetric, pieces[i % kRows].values[i / kRows]);
    });
#pragma unroll
    for (Kind& each : moments) Join(each);
  }
};

// One query, for measuring in f64.
template <int kLanes>
class Yardstick {
 public:
  __forceinline__ Yardstick(const Search& search, int query)
      : search_(search), query_(&search.queries.At<ELEMENT>(query, 0)) {
    Moments<double> of_query[1];
    Lanes::Survey({query_}, search.queries, dim(), of_query);
    moments_ = of_query[0];
    squares_ = moments_.squares;
    if constexpr (kMetric == Metric::kPearson) {
      mean_ = moments_.sum / dim();
      squares_ = 0;
      Lanes::template Walk<1>({query_}, search.queries, dim(), [&](int, const auto& pieces) {
        for (const double value : pieces[0].values) squares_ += (value - mean_) * (value - mean_);
      });
      Lanes::Join(Metric::kDot, squares_);
    }
  }

  const Moments<double>& moments() const { return moments_; }

  // Calls found(r, distance, squares) for each of the vectors.
  template <int kRows, typename Found>
  __forceinline__ void Measure(const int (&vectors)[kRows], const Found& found) const {
    const ELEMENT* rows[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) rows[r] = &search_.vectors.At<ELEMENT>(vectors[r], 0);
    Moments<double> uncentred[kRows];
    if constexpr (kMetric == Metric::kPearson)
      Lanes::Survey(rows, search_.vectors, dim(), uncentred);
    double means[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      means[r] = kMetric == Metric::kPearson ? uncentred[r].sum / dim() : 0;

    double pairs[kRows] = {};
    Moments<double> of_vectors[kRows];
    Lanes::template Walk<1>(rows, search_.vectors, dim(), [&](int column, const auto& pieces) {
      const auto query = Lanes::Load(query_, search_.queries, column).Widened();
#pragma unroll
      for (int i = 0; i < kRows * WIDTH; ++i) {
        const int r = i % kRows;
        const double x = double(pieces[r].values[i / kRows]) - means[r];
        pairs[r] =
            Joined(kMetric, pairs[r],
                   PairTerm(kMetric, double(query.values[i / kRows]) - mean_, x, search_.ruler.p));
        of_vectors[r].Add(kMetric, x);
      }
    });
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      Lanes::Join(kMetric, pairs[r]);
      if (NeedsSquares(kMetric)) Lanes::Join(Metric::kDot, of_vectors[r].squares);
      found(r, ExactDistance(kMetric, pairs[r], squares_, of_vectors[r].squares, search_.ruler),
            of_vectors[r].squares);
    }
  }

 private:
  using Lanes = Gang<kLanes>;

  int dim() const { return search_.ruler.dim; }

  const Search& search_;
  const ELEMENT* query_;
  Moments<double> moments_;
  double mean_ = 0;
  double squares_;
};

}  // namespace hone::knn
