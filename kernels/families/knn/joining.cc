#include "kernels/families/knn/joining.h"

#include <algorithm>

#include "kernels/common/attributes.h"
#include "kernels/families/knn/describe.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::knn {
namespace {

using Tensors = std::span<const std::span<char>>;

v1::Problem WithQueryCount(v1::Problem problem, int64_t count) {
  const v1::Tensor& queries = problem.inputs(0);
  *problem.mutable_inputs(0) = MakeTensor(queries.dtype(), {count, *queries.shape().rbegin()});
  problem.clear_outputs();
  return problem;
}

v1::Problem WithVectorCount(v1::Problem problem, int64_t count) {
  problem.mutable_inputs(1)->set_shape(0, count);
  problem.clear_outputs();
  return problem;
}

void JoinNearest(const v1::Problem& problem, int64_t first, int64_t /*count*/, Tensors piece,
                 Tensors whole) {
  const Task task = TaskOf(problem);
  const auto bound_to = [&](Tensors tensors) {
    Search search = task.search;
    search.indices.data = tensors[2].data();
    search.distances.data = tensors[3].data();
    return search;
  };
  const Search found = bound_to(piece);
  const Search best = bound_to(whole);
  std::vector<Key> keys;
  for (int query = 0; query < best.query_count; ++query) {
    const auto take = [&](const Search& from, int64_t offset) {
      for (int place = 0; place < best.k; ++place) {
        const i64 index = from.indices.At<i64>(query, place);
        const float distance = from.distances.At<float>(query, place);
        keys.push_back(
            index < 0 ? kNoKey
                      : KeyOf(task.metric == Metric::kDot ? -distance : distance, offset + index));
      }
    };
    keys.clear();
    take(found, first);
    if (first > 0) take(best, 0);
    std::ranges::inplace_merge(keys, keys.begin() + best.k);
    for (int place = 0; place < best.k; ++place)
      WriteNeighbour(task.metric, best, query, place, keys[place]);
  }
}

void JoinColumns(const v1::Problem& problem, int64_t first, int64_t count, Tensors piece,
                 Tensors whole) {
  const Search search = TaskOf(problem).search;
  constexpr int64_t kSize = sizeof(float);
  for (int64_t query = 0; query < search.query_count; ++query)
    std::copy_n(&piece[2][query * count * kSize], count * kSize,
                &whole[2][(query * search.vector_count + first) * kSize]);
}

}  // namespace

Joining JoiningOf(const v1::Problem& problem) {
  const v1::Tensor& queries = problem.inputs(0);
  const v1::Tensor& vectors = problem.inputs(1);
  Joining joining{.splits = queries.shape_size() > 1};
  if (!std::ranges::all_of(problem.outputs(), IsPlain)) return joining;
  if (IsPlain(queries)) {
    joining.rows = Joining::Rows{.count = queries.shape_size() > 1 ? queries.shape(0) : 1,
                                 .resize = WithQueryCount};
  }
  if (IsPlain(vectors)) {
    joining.pieces =
        Joining::Pieces{.input = 1,
                        .units = vectors.shape(0),
                        .cut = WithVectorCount,
                        .join = problem.outputs_size() == 2 ? JoinNearest : JoinColumns};
  }
  return joining;
}

}  // namespace hone::kernels::knn
