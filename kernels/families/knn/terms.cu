// What scores need to know of each vector, or of each query. LANES of a warp take two at a time.
#include "kernels/families/knn/gang.cuh"

namespace hone::kernels::knn {

extern "C" __global__ void __launch_bounds__(256)
    hone_knn_terms(const __grid_constant__ Search search, int of_queries) {
  const Sheet& sheet = of_queries ? search.queries : search.vectors;
  const i64 count = of_queries ? search.query_count : search.vector_count;
  const i64 first = (i64{blockIdx.x} * 256 + threadIdx.x) / LANES * 2;
  const i64 indices[] = {min(first, count - 1), min(first + 1, count - 1)};
  VectorProfile profiles[2];
  AwaitPreviousKernel();
  const u32 marks = of_queries ? 0 : search.MarksAround(indices[0]);
  Gang<LANES>::Survey({&sheet.At<ELEMENT>(indices[0], 0), &sheet.At<ELEMENT>(indices[1], 0)}, sheet,
                      search.ruler.dim, profiles);
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (Gang<LANES>::Place() != 0) continue;
    if (const i64 index = first + r; of_queries && index < count) {
      SetTerms(search.query_terms, QueryTerms(kMetric), index,
               TermsOfQuery(kMetric, profiles[r], search.ruler));
    } else if (!of_queries && index < count + Search::kSpareTerms) {
      SetTerms(search.vector_terms, VectorTerms(kMetric), index,
               profiles[r].TermsFor(search.ruler, index >= count || IsSurplus(marks, index)));
    }
  }
}

}  // namespace hone::kernels::knn
