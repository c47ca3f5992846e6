// Scores for a few queries on the tensor cores. As in stream.cu the vectors go straight to
// registers, where their terms are found too. Rows are aligned to 16 bytes, and are whole multiples
// of that.
//
// A warp takes 16 queries by TILE_N vectors, and has DEPTH loads of each under way. It writes the
// least score of each GROUP. Neighbouring warps read the same vectors.
#include "kernels/device/mma.cuh"
#include "kernels/families/knn/gang.cuh"
#include "kernels/families/knn/minima.cuh"

namespace hone::kernels::knn {

constexpr int kCount = 16 / sizeof(ELEMENT);
constexpr int kBlocks = TILE_N / 8;
using Whole = Run<ELEMENT, kCount>;
using Scores = LeastScores<kMetric, ELEMENT, GROUP, false>;

extern "C" __global__ void __launch_bounds__(128, 3)
    hone_knn_gemv(const __grid_constant__ Scores scores, const Divisor query_tiles) {
  const Search& search = scores.search;
  const u32 warp = blockIdx.x * 4 + Warp();
  const Tile strip{int(warp % query_tiles * kStripHeight), int(warp / query_tiles * TILE_N), 0};
  AwaitPreviousKernel();
  if (strip.column >= search.vector_count) return;

  const auto vector_at = [&](int j) {
    return min(strip.column + 8 * j + int(Lane() / 4), search.vector_count - 1);
  };
  const ELEMENT* rows[kBlocks + 2];  // The last two are queries.
#pragma unroll
  for (int j = 0; j < kBlocks + 2; ++j) {
    rows[j] = j < kBlocks
                  ? &search.vectors.At<ELEMENT>(vector_at(j), 0)
                  : &search.queries.At<ELEMENT>(
                        min(strip.row + RowOfSum(2 * (j - kBlocks)), search.query_count - 1), 0);
  }
  Accumulator<ELEMENT> sums[4 * kBlocks] = {};
  VectorProfile profiles[kBlocks];
#pragma unroll 1
  for (int first = 0; first < int(search.ruler.dim); first += 4 * kCount * DEPTH) {
    Whole loaded[DEPTH][kBlocks + 2];
#pragma unroll
    for (int i = 0; i < DEPTH * (kBlocks + 2); ++i) {
      const int column = first + (i % DEPTH * 4 + Lane() % 4) * kCount;
      const auto* const address = reinterpret_cast<const char*>(rows[i / DEPTH] + column);
      const int left = int(search.ruler.dim) - column;
      loaded[i % DEPTH][i / DEPTH] =
          BitCast<Whole>(i / DEPTH < kBlocks ? Fetch<16, 16, true>(address, left).Take()
                                             : Fetch<16, 16>(address, left).Take());
    }
    // A lane's elements are not those that Mma expects of it, but they are the same for both
    // factors.
#pragma unroll
    for (const auto& step : loaded) {
      const uint4 upper = step[kBlocks].bits;
      const uint4 lower = step[kBlocks + 1].bits;
#pragma unroll
      for (int j = 0; j < kBlocks; ++j) {
        const uint4 x = step[j].bits;
        Mma<ELEMENT, ELEMENT>(sums + 4 * j, {upper.x, lower.x, upper.y, lower.y}, {x.x, x.y});
        Mma<ELEMENT, ELEMENT>(sums + 4 * j, {upper.z, lower.z, upper.w, lower.w}, {x.z, x.w});
#pragma unroll
        for (const auto value : step[j].Widened().values) profiles[j].Add(kMetric, value);
      }
    }
  }

  Terms terms[kBlocks][2];
#pragma unroll
  for (int j = 0; j < kBlocks; ++j) {
    Gang<4>::Join(profiles[j]);
    const Terms own = profiles[j].TermsFor(
        search.ruler, IsSurplus(search.MarksAround(vector_at(j)), vector_at(j)));
#pragma unroll
    for (int i = 0; i < 2; ++i)
      terms[j][i] = {__shfl_sync(~0u, own.first, 4 * ColumnOfSum(i)),
                     __shfl_sync(~0u, own.second, 4 * ColumnOfSum(i))};
  }
  scores.WriteWith(sums, strip, [&](int i) { return terms[i / 4][i % 2]; });
}

}  // namespace hone::kernels::knn
