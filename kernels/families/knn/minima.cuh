#pragma once

#include "kernels/device/epilogue.cuh"
#include "kernels/families/knn/search.h"

namespace hone::knn {

// The main loops' epilogue for a product of queries by vectors. It writes the least score of each
// kGroup columns, for one comparison an element. kGroup is 1, or a multiple of 8 that divides a
// strip.
template <Metric kMetric, int kGroup>
struct LeastScores {
  const Search& search;

  void Prefetch() const {}
  void Finish() const {}

  // The vectors' terms are padded to whole strips.
  template <typename Sum, int kCount>
  __forceinline__ void Write(const Sum (&sums)[kCount], const Tile& strip, SharedAddress) const {
    constexpr int kTerms = VectorTerms(kMetric);
    const auto* const terms = static_cast<const float*>(__builtin_assume_aligned(
        search.vector_terms + i64{strip.column + ColumnOfSum(0)} * kTerms, 8));
    WriteWith(sums, strip, [&](int i) { return TermsAt(terms, kTerms, i / 4 * 8 + i % 2); });
  }

  // terms_of(i) gives those of the i-th sum's vector.
  template <typename Sum, int kCount, typename TermsOf>
  __forceinline__ void WriteWith(const Sum (&sums)[kCount], const Tile& strip,
                                 const TermsOf& terms_of) const {
    const int rows = search.query_count - strip.row;
    const int columns = search.vector_count - strip.column;
    if (rows <= 0 || columns <= 0) return;
    const auto of_query = [&](int i) {
      return TermsAt(search.query_terms, QueryTerms(kMetric),
                     strip.row + min(RowOfSum(i), rows - 1));
    };
    const Terms queries[] = {of_query(0), of_query(2)};
    float scores[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      scores[i] = Score(kMetric, sums[i], terms_of(i), queries[i / 2 % 2]);
    float* const corner = &search.scores.At<float>(strip.row + RowOfSum(0), strip.column / kGroup);
    const auto store = [&](int down, int across, float score) {
      StoreIf(
          RowOfSum(0) + down < rows && across * kGroup < columns,
          corner + down * search.scores.pitch + across * (kGroup == 1 ? search.scores.stride : 1),
          score);
    };
    if constexpr (kGroup == 1) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) store(i / 2 % 2 * 8, ColumnOfSum(i), scores[i]);
    } else {
      if (columns < 2 * kCount) {
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          scores[i] = ColumnOfSum(i) < columns ? scores[i] : kInfinity<float>;
      }
      StoreLeast(scores, store);
    }
  }

 private:
  // Four lanes share a row, and each stores every fourth group.
  template <int kCount, typename Store>
  static __forceinline__ void StoreLeast(const float (&scores)[kCount], const Store& store) {
    constexpr int kGroups = 2 * kCount / kGroup;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float mine = 0;
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const float* const first = scores + group * kGroup / 2 + 2 * half;
        float least = fminf(first[0], first[1]);
#pragma unroll
        for (int i = 4; i < kGroup / 2; i += 4) least = fminf(least, fminf(first[i], first[i + 1]));
        least = fminf(least, __shfl_xor_sync(~0u, least, 1));
        least = fminf(least, __shfl_xor_sync(~0u, least, 2));
        mine = Lane() % 4 == group % 4 ? least : mine;
        if ((group % 4 == 3 || group == kGroups - 1) && Lane() % 4 <= group % 4)
          store(8 * half, group / 4 * 4 + Lane() % 4, mine);
      }
    }
  }
};

}  // namespace hone::knn
