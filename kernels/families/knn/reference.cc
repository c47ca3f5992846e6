#include <oneapi/tbb/parallel_for.h>

#include <algorithm>

#include "kernels/families/knn/exact_distance.h"
#include "kernels/families/knn/strategies.h"
#include "tuning/family/plan.h"

namespace hone::kernels::knn {
namespace {

constexpr int64_t kMostReferenceBytes = 512 << 20;

struct Alone {
  i64 first = 0;
  i64 step = 1;

  static double Sum(double value) { return value; }
  static double Largest(double value) { return value; }
};

// The nearest are measured in f64, so their indices must be equal, and their distances but for
// rounding. A whole matrix has sums in f32, of which up to six bits may cancel.
worker::Check CheckOfSearch(const Task& task, bool small_integers) {
  const auto dim = static_cast<double>(task.search.ruler.dim);
  const double drift = 0x1p-22 * (8 + dim / 16);
  worker::Check check;
  check.set_small_integers(small_integers);
  check.set_relative(task.selects() ? 0x1p-23 : drift * (task.metric == Metric::kDot ? 1 : 64));
  check.set_absolute(task.selects() ? 0x1p-40 : 4 * drift);
  if (!task.selects() && task.metric == Metric::kDot)
    check.set_absolute(small_integers ? 0
                                      : drift * std::sqrt(dim) *
                                            (task.vectors.dtype == v1::DTYPE_I8 ? 0x1p14 : 1));
  return check;
}

template <typename Element>
void SearchPlainly(Metric m, const Search& search, i64 query) {
  std::vector<std::pair<float, i64>> all(search.vector_count);
  tbb::parallel_for(0, search.vector_count, [&](int i) {
    const double distance = DefinedDistance<Element>(m, search, query, i, Alone{});
    all[i] = {static_cast<float>(distance), i};
    if (search.k == 0) WriteDefined(m, search, query, i, i, distance);
  });
  all.resize(std::max(search.vector_count, search.k), {kInfinity<float>, -1});
  std::partial_sort(all.begin(), all.begin() + search.k, all.end());
  for (int place = 0; place < search.k; ++place)
    WriteDefined(m, search, query, place, all[place].second, all[place].first);
}

}  // namespace

Reference ReferenceFor(const Task& given, v1::DeviceKind kind) {
  Task task = given;
  Search& s = task.search;
  Reference reference{.plan = {},
                      .checks = {CheckOfSearch(task, true), CheckOfSearch(task, false)}};
  if (kind == v1::DEVICE_KIND_CPU) {
    AddHostCall(reference.plan, kReferenceFunction,
                {SearchArgument(task, {}, 0, s.query_count), ScalarArgument(task.metric),
                 ScalarArgument(task.vectors.dtype)});
    return reference;
  }
  const int64_t row_bytes = int64_t{4} * std::max(s.vector_count, 1);
  const int64_t blocks =
      std::clamp<int64_t>(kMostReferenceBytes / row_bytes, 1, std::clamp(s.query_count, 1, 1024));
  s.scores = {nullptr, s.vector_count, 1};
  if (task.selects()) ReserveWorkspace(reference.plan, blocks * row_bytes);
  v1::KernelStep kernel = KernelFor(task, "reference");
  kernel.mutable_grid()->set_x(blocks);
  kernel.mutable_block()->set_x(1024);
  AddKernel(reference.plan, std::move(kernel), SearchArgument(task, {}, 0, s.query_count));
  return reference;
}

void RunReference(std::span<void* const> arguments) {
  const auto search = ValueOf<Search>(arguments[0]);
  WithStored(ValueOf<v1::DType>(arguments[2]), [&]<typename Element>(Element) {
    tbb::parallel_for(0, search.query_count, [&](int query) {
      SearchPlainly<Element>(ValueOf<Metric>(arguments[1]), search, query);
    });
  });
}

}  // namespace hone::kernels::knn
