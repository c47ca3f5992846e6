// Scores by plain arithmetic, for any metric, strides and GPU. The vectors go from memory to
// registers, where their terms are found too, so a few queries take one pass over the collection.
//
// LANES of a warp hold the sums of TILE_Q queries by TILE_N vectors. A warp makes one group's
// scores for its queries, or with no GROUPS those of one turn's vectors. Neighbouring warps read
// the same vectors.
#include "kernels/device/divisor.h"
#include "kernels/families/knn/gang.cuh"

namespace hone::kernels::knn {

using Lanes = Gang<LANES>;
constexpr int kTurn = 32 / LANES * TILE_N;

__forceinline__ void ScoreTile(const Search& search, int first_query, i64 first_vector,
                               float (&scores)[TILE_Q][TILE_N]) {
  const auto vector_at = [&](int r) { return min(first_vector + r, search.vector_count - 1LL); };
  const ELEMENT* rows[TILE_N];
#pragma unroll
  for (int r = 0; r < TILE_N; ++r) rows[r] = &search.vectors.At<ELEMENT>(vector_at(r), 0);
  const auto query_at = [&](int i) { return min(first_query + i, search.query_count - 1); };
  const auto p = static_cast<float>(search.ruler.p);
  const u32 marks = search.MarksAround(vector_at(0));
  float pairs[TILE_Q][TILE_N] = {};
  VectorProfile profiles[TILE_N];
  Lanes::Walk<TILE_Q * TILE_N <= 8 ? 3 : 1>(
      rows, search.vectors, search.ruler.dim, [&](int column, const auto& pieces) {
#pragma unroll
        for (int i = 0; i < TILE_Q; ++i) {
          const auto query =
              Lanes::Load(&search.queries.At<ELEMENT>(query_at(i), 0), search.queries, column)
                  .Widened();
#pragma unroll
          for (int j = 0; j < TILE_N * WIDTH; ++j) {
            const int r = j % TILE_N;
            const float x = pieces[r].values[j / TILE_N];
            pairs[i][r] = Joined(kMetric, pairs[i][r],
                                 PairTerm<float>(kMetric, query.values[j / TILE_N], x, p));
            if (i == 0) profiles[r].Add(kMetric, x);
          }
        }
      });
#pragma unroll
  for (int r = 0; r < TILE_N; ++r) {
    if (VectorTerms(kMetric) > 0) Lanes::Join(profiles[r]);
    const bool surplus = IsSurplus(marks, vector_at(r));
    const Terms terms = profiles[r].TermsFor(search.ruler, surplus);
#pragma unroll
    for (int i = 0; i < TILE_Q; ++i) {
      Lanes::Join(kMetric, pairs[i][r]);
      if (VectorTerms(kMetric) == 0 && surplus) pairs[i][r] = kSurplus.first;
      scores[i][r] = ScoreOf<kMetric, ELEMENT>(
          pairs[i][r], terms, TermsAt(search.query_terms, QueryTerms(kMetric), query_at(i)));
    }
  }
}

extern "C" __global__ void __launch_bounds__(128)
    hone_knn_stream(const __grid_constant__ Search search, const Divisor query_tiles) {
  const u32 warp = blockIdx.x * 4 + Warp();
  const int first_query = warp % query_tiles * TILE_Q;
  const int span = GROUPS ? search.group : kTurn;
  const i64 first = i64{warp / query_tiles} * span;
  AwaitPreviousKernel();
  if (first >= search.vector_count) return;

  float least[TILE_Q];
#pragma unroll
  for (float& each : least) each = kInfinity<float>;
#pragma unroll 1
  for (int done = 0; done < span; done += kTurn) {
    const i64 mine = first + done + Lane() / LANES * TILE_N;
    float scores[TILE_Q][TILE_N];
    ScoreTile(search, first_query, mine, scores);  // Beyond the end they repeat the last vector's.
#pragma unroll
    for (int j = 0; j < TILE_Q * TILE_N; ++j) {
      const int i = j / TILE_N;
      const int r = j % TILE_N;
      least[i] = fminf(least[i], scores[i][r]);
      if (!GROUPS && Lanes::Place() == r % LANES && first_query + i < search.query_count &&
          mine + r < search.vector_count)
        search.scores.At<float>(first_query + i, mine + r) = scores[i][r];
    }
  }
#pragma unroll
  for (int i = 0; GROUPS && i < TILE_Q; ++i) {
#pragma unroll
    for (int distance = LANES; distance < 32; distance *= 2)
      least[i] = fminf(least[i], __shfl_xor_sync(~0u, least[i], distance));
    if (Lane() == 0 && first_query + i < search.query_count)
      search.scores.At<float>(first_query + i, warp / query_tiles) = least[i];
  }
}

}  // namespace hone::kernels::knn
