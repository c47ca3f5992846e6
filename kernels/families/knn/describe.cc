#include "kernels/families/knn/describe.h"

#include <algorithm>
#include <array>

#include "kernels/common/attributes.h"
#include "kernels/common/restriction.h"
#include "kernels/common/roles.h"
#include "kernels/families/knn/joining.h"
#include "tuning/family/plan.h"
#include "tuning/problem/names.h"
#include "tuning/problem/numerics.h"
#include "tuning/problem/tensor.h"
#include "tuning/problem/text.h"

namespace hone::kernels::knn {
namespace {

constexpr auto kMetrics = std::to_array<std::string_view>(
    {"dot", "cosine", "angular", "pearson", "euclidean", "manhattan", "chebyshev", "minkowski",
     "canberra", "hamming", "jaccard", "dice"});
constexpr auto kScorers = std::to_array<std::string_view>(
    {"hopper", "portable", "gemv", "stream", "sequential", "simd", "parallel"});
constexpr int64_t kMostOfAnySize = 1 << 29;  // Twice as many, and some more, still have 31 bits.

bool Selects(const v1::Problem& problem) { return problem.operation() == "knn"; }

Status CheckSearchAttributes(v1::Problem& problem) {
  problem.mutable_attributes()->insert({"metric", "euclidean"});
  HONE_ASSIGN_OR_RETURN(const int metric, WordOf(problem, "metric", kMetrics));
  std::vector<std::string_view> known = {"metric", "only"};
  if (Selects(problem)) known.emplace_back("k");
  if (static_cast<Metric>(metric) == Metric::kMinkowski) known.emplace_back("p");
  if (problem.inputs().empty()) known.insert(known.end(), {"queries", "n", "dim", "dtype"});
  HONE_RETURN_IF_ERROR(CheckAttributeNames(problem, known));
  HONE_RETURN_IF_ERROR(RespellNumber(problem, "p", 2));
  if (const double p = *NumberOf(problem, "p", 2); p < 0.125 || p > 64)
    return BadInput("p: {} is not from 0.125 to 64", p);
  return Restriction::Check(problem, kScorers);
}

Status ExpandSearch(v1::Problem& problem) {
  HONE_ASSIGN_OR_RETURN(const int64_t dim, CountOf(problem, "dim"));
  HONE_ASSIGN_OR_RETURN(const v1::DType dtype, DTypeOf(problem));
  for (const char* name : {"queries", "n"}) {
    HONE_ASSIGN_OR_RETURN(const int64_t count, CountOf(problem, name));
    HONE_ASSIGN_OR_RETURN(*problem.add_inputs(), Canonical(MakeTensor(dtype, {count, dim})));
  }
  for (const char* name : {"queries", "n", "dim", "dtype"})
    problem.mutable_attributes()->erase(name);
  return OkStatus();
}

// One query may be a vector, and then the outputs are vectors too.
Status SettleSearch(v1::Problem& problem) {
  HONE_RETURN_IF_ERROR(Roles::Settle(problem, {{"queries", "vectors"}}).status());
  const v1::Tensor& queries = problem.inputs(0);
  const v1::Tensor& vectors = problem.inputs(1);
  if (vectors.shape_size() != 2 ||
      (vectors.dtype() > v1::DTYPE_F32 && vectors.dtype() != v1::DTYPE_I8))
    return BadInput("the vectors must be a matrix of f16, bf16, f32 or i8, not {}",
                    TensorText(vectors));
  std::vector<int64_t> shape = {vectors.shape(1)};
  if (queries.shape_size() > 1) shape.insert(shape.begin(), queries.shape(0));
  HONE_RETURN_IF_ERROR(
      Within("the queries", CheckLike(queries, MakeTensor(vectors.dtype(), shape))));
  if (vectors.shape(1) == 0) return BadInput("dim: vectors need at least one dimension");
  shape.back() = vectors.shape(0);
  if (Selects(problem)) {
    HONE_ASSIGN_OR_RETURN(shape.back(), CountOf(problem, "k"));
    (*problem.mutable_attributes())["k"] = std::to_string(shape.back());
  }
  if (std::max({shape.front(), shape.back(), vectors.shape(0), vectors.shape(1)}) > kMostOfAnySize)
    return BadInput("queries, n, dim and k are each at most 2^29");
  std::vector<v1::Tensor> outputs = {MakeTensor(v1::DTYPE_F32, shape)};
  if (Selects(problem)) outputs.insert(outputs.begin(), MakeTensor(v1::DTYPE_I64, shape));
  return SettleOutputs(problem, outputs);
}

Sheet SheetOf(const v1::Tensor& tensor) {
  return {nullptr, tensor.shape_size() > 1 && tensor.shape(0) > 1 ? tensor.strides(0) : 0,
          *tensor.strides().rbegin()};
}

}  // namespace

StatusOr<Description> Describe(const v1::Problem& request) {
  Description description{.problem = request, .label = {}};
  v1::Problem& problem = description.problem;
  HONE_RETURN_IF_ERROR(CheckSearchAttributes(problem));
  if (problem.inputs().empty()) HONE_RETURN_IF_ERROR(ExpandSearch(problem));
  HONE_RETURN_IF_ERROR(SettleSearch(problem));
  problem.mutable_numerics()->set_tf32(false);

  const Task task = TaskOf(problem);
  const Search& s = task.search;
  const v1::DType dtype = task.vectors.dtype;
  const auto alignment = [&](const product::Buffer& buffer, const Sheet& sheet) {
    return sheet.stride == 1 ? AlignmentOf(16 | buffer.alignment |
                                           (sheet.pitch | s.ruler.dim) * task.element_bytes())
                             : 0;
  };
  description.label =
      !AreAllPlain(problem) || problem.inputs(0).shape_size() == 1
          ? ProblemText(problem)
          : fmt::format("{} queries={} n={} dim={} dtype={}{}{}", problem.operation(),
                        s.query_count, s.vector_count, s.ruler.dim, NameOf(dtype),
                        PairsText(problem.attributes()), NumericsText(problem.numerics()));
  description.empty = ElementCount(problem.outputs(0)) == 0 || s.vector_count == 0;
  auto shared = problem.attributes();
  shared.erase("k");
  description.form = fmt::format("{} {},{}{}", NameOf(dtype), alignment(task.queries, s.queries),
                                 alignment(task.vectors, s.vectors), PairsText(shared));
  description.joining = JoiningOf(problem);
  description.sizes = {s.query_count, s.vector_count, s.ruler.dim, s.k};
  description.cost = {
      .dtype = ByProducts(task.metric) ? dtype : v1::DTYPE_F32,
      .operations = 2.0 * s.query_count * s.vector_count * static_cast<double>(s.ruler.dim),
      .bytes_read = BytesOf(problem.inputs(0)) + BytesOf(problem.inputs(1)),
      .bytes_written = BytesOf(problem.outputs(0))};
  return description;
}

// The queries fill the largest batch. The vectors still far outnumber those that are refined, whose
// count does not grow with theirs.
Scaling ScalingOf(const v1::Problem& problem) {
  const Task task = TaskOf(problem);
  Scaling scaling{.axes = {"q.", "v."},
                  .least = {{'q', 512}, {'v', int64_t{4096} * std::max(task.search.k, 8)}}};
  scaling.axes.resize(TensorsOf(problem).size(), task.selects() ? "q." : "qv");
  return scaling;
}

int Task::element_bytes() const { return ElementBytes(vectors.dtype); }

Task TaskOf(const v1::Problem& problem) {
  const v1::Tensor& queries = problem.inputs(0);
  const v1::Tensor& vectors = problem.inputs(1);
  const v1::Tensor& distances = *problem.outputs().rbegin();
  const auto dim = static_cast<double>(vectors.shape(1));
  Search search{};
  search.queries = SheetOf(queries);
  search.vectors = SheetOf(vectors);
  search.distances = SheetOf(distances);
  search.query_count = queries.shape_size() > 1 ? static_cast<int>(queries.shape(0)) : 1;
  search.vector_count = static_cast<int>(vectors.shape(0));
  search.group = 1;
  search.ruler = {vectors.shape(1), *NumberOf(problem, "p", 2), 0};
  if (Selects(problem)) {
    search.indices = SheetOf(problem.outputs(0));
    search.k = static_cast<int>(*distances.shape().rbegin());
    // A chain of additions loses up to 2^-24 at each, and the tensor cores little more.
    search.ruler.slack = std::min(0x1p-23 * (dim + 32), 0.5);
  }
  return {static_cast<Metric>(*WordOf(problem, "metric", kMetrics)),
          search,
          {0, queries.dtype(), queries.alignment()},
          {1, vectors.dtype(), vectors.alignment()},
          2 + problem.outputs_size()};
}

v1::Argument SearchArgument(const Task& task, const Places& places, int64_t first, int64_t count) {
  Search s = task.search;
  s.query_count = static_cast<int>(count);
  if (!task.selects()) s.scores = s.distances;
  v1::Argument argument = RecordArgument(s);
  const int workspace = task.workspace_slot;
  BindAddress(argument, offsetof(Search, queries), 0,
              first * s.queries.pitch * task.element_bytes());
  BindAddress(argument, offsetof(Search, vectors), 1);
  BindAddress(argument, offsetof(Search, distances), workspace - 1, first * s.distances.pitch * 4);
  BindAddress(argument, offsetof(Search, query_terms), workspace,
              places.query_terms + first * QueryTerms(task.metric) * 4);
  BindAddress(argument, offsetof(Search, vector_terms), workspace, places.vector_terms);
  if (task.selects()) {
    BindAddress(argument, offsetof(Search, scores), workspace, places.scores);
    BindAddress(argument, offsetof(Search, indices), 2, first * s.indices.pitch * 8);
    BindAddress(argument, offsetof(Search, pointers), workspace, places.pointers);
    BindAddress(argument, offsetof(Search, keys), workspace, places.keys);
    if (places.surplus)
      BindAddress(argument, offsetof(Search, surplus), workspace, *places.surplus);
  } else {
    BindAddress(argument, offsetof(Search, scores), workspace - 1, first * s.distances.pitch * 4);
  }
  return argument;
}

}  // namespace hone::kernels::knn
