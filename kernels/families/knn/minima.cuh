#pragma once

#include "kernels/device/stores.cuh"
#include "kernels/families/knn/scoring.cuh"

namespace hone::kernels::knn {

// The main loops' scheduler. A search is one matrix, so no tile's address needs a batch.
struct OneMatrix {
  Tile operator()(const TileOrder& planned, u32 index) const {
    const Tile tile = planned[index];
    return {tile.row, tile.column, 0};
  }
};

// The main loops' epilogue for a product of queries by vectors. It writes the least score of each
// kGroup columns, for one comparison an element. kGroup is 1, or a multiple of 8 that divides a
// strip.
// With kPointed it also writes each group's Pointer, for six more instructions an element.
template <Metric kMetric, typename Element, int kGroup, bool kPointed>
struct LeastScores {
  static_assert(kGroup == 1 || kGroup % 8 == 0, "a group is whole blocks of the sums' 8 columns");

  Search search;

  int rows() const { return search.query_count; }
  int columns() const { return search.vector_count; }

  void Prefetch() const {}
  void Finish() const {}

  void Expect(const Tile& tile, int columns) const {
    const float* const terms = search.vector_terms + i64{tile.column} * kTerms;
    for (int i = 8 * Lane(); i < columns * kTerms; i += 8 * 32)
      asm volatile("prefetch.global.L1 [%0];" ::"l"(terms + i));
  }

  // The vectors' terms are padded to whole strips, with kSurplus.
  template <typename Sum, int kCount>
  __forceinline__ void Write(const Sum (&sums)[kCount], const Tile& strip, SharedAddress) const {
    const auto* const terms = static_cast<const float*>(__builtin_assume_aligned(
        search.vector_terms + i64{strip.column + ColumnOfSum(0)} * kTerms, 8));
    WriteWith(sums, strip, [&](int i) { return TermsAt(terms, kTerms, i / 4 * 8 + i % 2); });
  }

  // terms_of(i) gives those of the i-th sum's vector. Beyond the end, no score may be a new least.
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
    const auto score_of = [&](int i) {
      return ScoreOf<kMetric, Element>(sums[i], terms_of(i), queries[i / 2 % 2]);
    };
    const i64 corner = (strip.row + RowOfSum(0)) * search.scores.pitch;
    const auto store = [&](int down, int across, const Least& least) {
      const bool inside = RowOfSum(0) + down < rows && across * kGroup < columns;
      const i64 at = corner + down * search.scores.pitch +
                     (strip.column / kGroup + across) * (kGroup == 1 ? search.scores.stride : 1);
      StoreIf(inside, static_cast<float*>(search.scores.data) + at, least.score);
      if (kPointed)
        StoreIf(inside, search.pointers + at,
                Pointer::Tagged(least.second, BitsOf(least.first) % kGroup, kGroup));
    };
    static_assert(2 * kCount % kGroup == 0, "a strip is whole groups");
    if constexpr (kGroup == 1) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) store(i / 2 % 2 * 8, ColumnOfSum(i), {score_of(i)});
    } else {
      StoreLeast<2 * kCount / kGroup>(score_of, store);
    }
  }

 private:
  static constexpr int kTerms = VectorTerms(kMetric);

  struct Least {
    float score;
    float first = kInfinity<float>;  // The two least scores, tagged with their places.
    float second = kInfinity<float>;

    __forceinline__ void Take(float other, float tagged) {
      score = fminf(score, other);
      second = fminf(second, fmaxf(first, tagged));
      first = fminf(first, tagged);
    }

    __forceinline__ void TakeFromLane(int distance) {
      const auto theirs = [&](float mine) { return __shfl_xor_sync(~0u, mine, distance); };
      if (kPointed) second = fminf(second, theirs(second));
      Take(theirs(score), kPointed ? theirs(first) : 0);
    }
  };

  // Of a group in one row, whose sums in this lane start at `first`. Four lanes share it.
  template <typename Scores>
  static __forceinline__ Least LeastOfGroup(const Scores& score_of, int first) {
    // A tag would turn an infinity into a NaN.
    const auto tagged = [](float score, int i) {
      return Pointer::Tagged(fmaxf(fminf(score, 0x1p127F), -0x1p127F), ColumnOfSum(i) % kGroup,
                             kGroup);
    };
    Least least{score_of(first)};
    least.first = tagged(least.score, first);
#pragma unroll
    for (int turn = 1; turn < kGroup / 4; ++turn) {
      const int i = first + turn / 2 * 4 + turn % 2;
      const float score = score_of(i);
      least.Take(score, tagged(score, i));
    }
    least.TakeFromLane(1);
    least.TakeFromLane(2);
    return least;
  }

  // Each lane stores every fourth group. A score is made only when it is wanted, since there are
  // no registers for all of them beside the sums.
  template <int kGroups, typename Scores, typename Store>
  static __forceinline__ void StoreLeast(const Scores& score_of, const Store& store) {
    Least mine[2] = {};
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Least least = LeastOfGroup(score_of, group * kGroup / 2 + 2 * half);
        if (Lane() % 4 == group % 4) mine[half] = least;
      }
      if ((group % 4 == 3 || group == kGroups - 1) && Lane() % 4 <= group % 4) {
        store(0, group / 4 * 4 + Lane() % 4, mine[0]);
        store(8, group / 4 * 4 + Lane() % 4, mine[1]);
      }
    }
  }
};

}  // namespace hone::kernels::knn
