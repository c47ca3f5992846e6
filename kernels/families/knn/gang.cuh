// Lanes of a warp that go through vectors together.
//
// Constants: the METRIC; the type ELEMENT; WIDTH, the elements of one load, which divides the
// dimension.
#pragma once

#include "kernels/device/run.cuh"
#include "kernels/families/knn/minkowski.h"
#include "kernels/families/knn/scoring.cuh"

namespace hone::kernels::knn {

constexpr Metric kMetric = METRIC;
using Piece = Run<ELEMENT, WIDTH>;
using VectorProfile = Profile<kMetric, ELEMENT>;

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

  static __forceinline__ void Join(VectorProfile& profile) {
    Join(static_cast<ScoringMoments<kMetric>&>(profile));
#pragma unroll
    for (int distance = kLanes / 2; kMayDefyScoring<kMetric, ELEMENT> && distance > 0;
         distance /= 2)
      profile.bits |= __shfl_xor_sync(~0u, profile.bits, distance);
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
    exact_ = {of_query[0], 0, of_query[0].squares};
    if constexpr (kMetric == Metric::kPearson) {
      exact_.mean = exact_.moments.sum / dim();
      exact_.squares = 0;
      Lanes::template Walk<1>({query_}, search.queries, dim(), [&](int, const auto& pieces) {
        for (const double value : pieces[0].values)
          exact_.squares += (value - exact_.mean) * (value - exact_.mean);
      });
      Lanes::Join(Metric::kDot, exact_.squares);
    }
  }

  const ExactQuery& query() const { return exact_; }

  // Calls found(r, distance) for each of the vectors.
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
        pairs[r] = Joined(
            kMetric, pairs[r],
            PairTerm(kMetric, double(query.values[i / kRows]) - exact_.mean, x, search_.ruler.p));
        of_vectors[r].Add(kMetric, x);
      }
    });
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      Lanes::Join(kMetric, pairs[r]);
      if (ByAngle(kMetric) || BySets(kMetric)) Lanes::Join(Metric::kDot, of_vectors[r].squares);
      found(r, kMetric == Metric::kMinkowski && NeedsScaling(pairs[r])
                   ? Rescaled(rows[r])
                   : ExactDistance(kMetric, pairs[r], exact_.squares, of_vectors[r].squares,
                                   search_.ruler));
    }
  }

 private:
  using Lanes = Gang<kLanes>;

  int dim() const { return search_.ruler.dim; }

  float Rescaled(const ELEMENT* row) const {
    return ScaledMinkowski(search_.ruler, query_, search_.queries.stride, row,
                           search_.vectors.stride);
  }

  const Search& search_;
  const ELEMENT* query_;
  ExactQuery exact_;
};

}  // namespace hone::kernels::knn
