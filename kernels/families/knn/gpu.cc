// A GPU's plans: any packing, the search for copies, the terms, and then for each batch of queries
// its scores and what is made of them.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/common/steps.h"
#include "kernels/device/divisor.h"
#include "kernels/device/store.h"
#include "kernels/families/knn/copies.h"
#include "kernels/families/knn/gpu_choice.h"
#include "kernels/families/knn/refining.h"
#include "kernels/families/knn/strategies.h"
#include "kernels/product/gpu/pack.h"
#include "kernels/product/main_loops.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::knn {
namespace {

constexpr auto kSearchParameters = std::to_array<Parameter<SearchChoice>>({
    {"span", &SearchChoice::span},
    {"batch", &SearchChoice::batch},
    {"threads", &SearchChoice::threads},
    {"pack", &SearchChoice::pack},
    {"pointed", &SearchChoice::pointed},
    {"lanes", &SearchChoice::lanes},
    {"tile_q", &SearchChoice::tile_q},
    {"tile_v", &SearchChoice::tile_v},
    {"depth", &SearchChoice::depth},
});

void Define(v1::KernelStep& kernel, const char* name, const auto& value) {
  (*kernel.mutable_module()->mutable_constants())[name] = fmt::to_string(value);
}

// So many that each has about four loads of a vector.
int LanesFor(const Task& task) {
  return static_cast<int>(
      std::bit_floor(std::clamp<uint64_t>(task.search.ruler.dim / WidthOf(task) / 3, 1, 32)));
}

// Of both ends of every query and vector.
int RowAlignment(const Task& task) {
  const Search& s = task.search;
  if (s.queries.stride != 1 || s.vectors.stride != 1) return task.element_bytes();
  return AlignmentOf(task.queries.alignment | task.vectors.alignment |
                     (s.queries.pitch | s.vectors.pitch | s.ruler.dim) * task.element_bytes());
}

Status SetBlocks(v1::KernelStep& kernel, int64_t warps, int threads) {
  if (warps > INT32_MAX - 32) return Ineligible("it would have over 2^31 warps; batch the queries");
  kernel.mutable_grid()->set_x(CeilDiv(warps, threads / 32));
  kernel.mutable_block()->set_x(threads);
  return OkStatus();
}

product::Product ProductOf(const Task& task) {
  const Search& s = task.search;
  product::Product product;
  product.shape = {.batch = 1,
                   .m = s.query_count,
                   .n = s.vector_count,
                   .k = s.ruler.dim,
                   .a = {0, s.queries.pitch, s.queries.stride},
                   .b = {0, s.vectors.stride, s.vectors.pitch},
                   .c = {}};
  product.a = task.queries;
  product.b = task.vectors;
  product.c = {task.workspace_slot, v1::DTYPE_F32, 4};
  product.workspace_slot = task.workspace_slot;
  return product;
}

class Planner {
 public:
  Planner(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
          const v1::Strategy& strategy)
      : plan_(plan),
        task_(task),
        gpu_(gpu),
        strategy_(strategy),
        choice_(SearchChoice::Of(strategy)),
        product_(ProductOf(task)) {}

  Status AddSteps() {
    HONE_RETURN_IF_ERROR(CheckChoice());
    const int64_t batch = choice_.QueriesAtOnce(task_);
    Reserve(batch);
    for (const int factor : {product::kPackA, product::kPackB}) {
      if ((choice_.pack & factor) == 0) continue;
      HONE_ASSIGN_OR_RETURN(product_, product::AddPacking(plan_, product_, factor));
      plan_.mutable_steps()->rbegin()->set_prepares(factor == product::kPackA ? 0 : 1);
    }
    const Metric m = task_.metric;
    if (places_.surplus) AddCopyFinding();
    if (QueryTerms(m) > 0) HONE_RETURN_IF_ERROR(AddTerms(true));
    if (!finds_terms() || (m == Metric::kPearson && !task_.selects()))
      HONE_RETURN_IF_ERROR(AddTerms(false));
    for (int64_t first = 0; first < search().query_count; first += batch) {
      const int64_t count = std::min(batch, search().query_count - first);
      const v1::Argument part = SearchArgument(task_, places_, first, count);
      HONE_RETURN_IF_ERROR(finds_terms() ? AddDirect(part, count)
                                         : AddMainLoop(part, first, count));
      HONE_RETURN_IF_ERROR(task_.selects() ? AddRefining(part, count) : AddFinishing(part, count));
    }
    return SetOverlap(plan_, strategy_, gpu_);
  }

 private:
  const Search& search() const { return task_.search; }
  bool streams() const { return strategy_.name() == "stream"; }
  bool finds_terms() const { return streams() || strategy_.name() == "gemv"; }

  Status CheckChoice() const {
    const SearchChoice& c = choice_;
    if (!IsOneOf(c.span, {1, 8, 16, 32, 64, 128, 256}) || c.batch < 0 ||
        (task_.selects() ? !IsOneOf(c.threads, {256, 512, 1024}) : c.span != 1))
      return Ineligible("its parameters are out of range");
    if (CeilDiv(search().query_count, c.QueriesAtOnce(task_)) > kMostBatches)
      return Ineligible("it would have too many batches");
    if (c.pointed != 0 && (c.span == 1 || finds_terms()))
      return Ineligible("only the main loops' groups have pointers");
    if (strategy_.name() == "gemv") {
      if (!SuitsGemv(task_, gpu_))
        return Ineligible("it takes products of 8 or 16 bits, in rows of whole 16 bytes");
      if (!IsOneOf(c.tile_v, {8, 16, 32, 64}) || !IsOneOf(c.depth, {1, 2, 4}) || c.pack != 0 ||
          c.span > c.tile_v)
        return Ineligible("its tile is out of range, or narrower than its span");
    }
    if (!streams())
      return ByProducts(task_.metric) ? OkStatus() : Ineligible("the main loops only multiply");
    if (!IsOneOf(c.lanes, {1, 2, 4, 8, 16, 32}) || !IsOneOf(c.tile_q, {1, 2, 4, 8, 16}) ||
        !IsOneOf(c.tile_v, {1, 2, 4, 8}) || c.tile_q * c.tile_v > 64 || c.pack != 0 ||
        (c.span > 1 && c.span < 32 / c.lanes * c.tile_v))
      return Ineligible("its tile is out of range, or wider than its span");
    return OkStatus();
  }

  void Reserve(int64_t batch) {
    Search& s = task_.search;
    s.group = choice_.span;
    places_.query_terms =
        ReserveWorkspace(plan_, int64_t{4} * QueryTerms(task_.metric) * s.query_count);
    places_.vector_terms = ReserveWorkspace(
        plan_, int64_t{4} * VectorTerms(task_.metric) * (s.vector_count + Search::kSpareTerms));
    if (!task_.selects()) return;
    s.scores = {nullptr, RoundUp(s.groups(), 8), 1};
    places_.scores = ReserveWorkspace(plan_, 4 * batch * s.scores.pitch);
    if (choice_.pointed != 0)
      places_.pointers = ReserveWorkspace(plan_, 4 * batch * s.scores.pitch);
    if (RoomForKeys(s.kept()) > kSharedKeys)
      places_.keys = ReserveWorkspace(plan_, 8 * batch * RoomForKeys(s.kept()));
    if (s.vector_count > kCopyStretch && !IsScoredExactly(task_.metric))
      places_.surplus = ReserveWorkspace(plan_, 4 * CeilDiv(s.vector_count, 32));
  }

  void AddCopyFinding() {
    v1::KernelStep kernel = KernelFor(task_, "copies");
    Define(kernel, "LANES", LanesFor(task_));
    kernel.mutable_grid()->set_x(CeilDiv(search().vector_count, kCopyStretch) - 1);
    kernel.mutable_block()->set_x(kCopyThreads);
    AddKernel(plan_, std::move(kernel), SearchArgument(task_, places_, 0, search().query_count));
    plan_.mutable_steps()->rbegin()->set_prepares(1);
  }

  Status AddTerms(bool of_queries) {
    if (!of_queries && search().vector_count == 0) return OkStatus();
    const int64_t count =
        of_queries ? search().query_count : search().vector_count + Search::kSpareTerms;
    v1::KernelStep kernel = KernelFor(task_, "terms");
    Define(kernel, "LANES", LanesFor(task_));
    HONE_RETURN_IF_ERROR(SetBlocks(kernel, CeilDiv(count * LanesFor(task_), 64), 256));
    AddKernel(plan_, std::move(kernel), SearchArgument(task_, places_, 0, search().query_count),
              ScalarArgument(int{of_queries}));
    plan_.mutable_steps()->rbegin()->set_prepares(of_queries ? 0 : 1);
    return OkStatus();
  }

  Status AddDirect(const v1::Argument& part, int64_t queries) {
    if (search().vector_count == 0) return OkStatus();
    const SearchChoice& c = choice_;
    v1::KernelStep kernel = KernelFor(task_, strategy_.name());
    Define(kernel, "TILE_N", c.tile_v);
    if (streams()) {
      Define(kernel, "LANES", c.lanes);
      Define(kernel, "TILE_Q", c.tile_q);
      Define(kernel, "GROUPS", c.span > 1);
    } else {
      Define(kernel, "DEPTH", c.depth);
      Define(kernel, "GROUP", c.span);
    }
    const int64_t tiles = CeilDiv(queries, streams() ? c.tile_q : kStripHeight);
    const int vectors = streams() ? std::max(c.span, 32 / c.lanes * c.tile_v) : c.tile_v;
    HONE_RETURN_IF_ERROR(SetBlocks(kernel, tiles * CeilDiv(search().vector_count, vectors), 128));
    AddKernel(plan_, std::move(kernel), part, ScalarArgument(Divisor::Of(tiles)));
    return OkStatus();
  }

  Status AddMainLoop(const v1::Argument& part, int64_t first, int64_t queries) {
    const product::MainLoop* const loop = product::GpuLoopOf(strategy_);
    if (loop == nullptr) return Ineligible("knn has no GPU strategy '{}'", strategy_.name());
    if (search().vector_count == 0) return Ineligible("there are no vectors");
    product::Job job = JobOf(task_, choice_, part);
    job.product = product_;
    job.product.shape.m = queries;
    job.product.a.offset += first * product_.shape.a.row * task_.element_bytes();
    return loop->add_step(plan_, job, gpu_, strategy_);
  }

  Status AddRefining(const v1::Argument& part, int64_t queries) {
    v1::KernelStep kernel = KernelFor(task_, "refine");
    Define(kernel, "LANES", LanesFor(task_));
    Define(kernel, "THREADS", choice_.threads);
    Define(kernel, "POINTED", choice_.pointed != 0);
    Define(kernel, "SHARED", RoomForKeys(search().kept()) <= kSharedKeys);
    kernel.mutable_grid()->set_x(queries);
    kernel.mutable_block()->set_x(choice_.threads);
    kernel.set_shared_bytes(8 * SharedKeysFor(search().kept(), choice_.threads));
    AddKernel(plan_, std::move(kernel), part);
    return OkStatus();
  }

  // A stretch is long enough to repay reading its query.
  Status AddFinishing(const v1::Argument& part, int64_t queries) {
    const auto stretch = static_cast<int>(RoundUp(std::max<int64_t>(search().ruler.dim, 512), 32));
    const int64_t stretches = CeilDiv(search().vector_count, stretch);
    v1::KernelStep kernel = KernelFor(task_, "finish");
    HONE_RETURN_IF_ERROR(SetBlocks(kernel, queries * stretches, 128));
    AddKernel(plan_, std::move(kernel), part, ScalarArgument(Divisor::Of(stretches)),
              ScalarArgument(stretch));
    return OkStatus();
  }

  v1::Plan& plan_;
  Task task_;
  const v1::Environment& gpu_;
  const v1::Strategy& strategy_;
  SearchChoice choice_;
  product::Product product_;
  Places places_;
};

}  // namespace

SearchChoice SearchChoice::Of(const v1::Strategy& strategy) {
  return ChoiceOf<SearchChoice>(strategy, kSearchParameters);
}

void SearchChoice::AddTo(v1::Strategy& strategy) const {
  strategy.MergeFrom(StrategyOf(strategy.name(), *this, kSearchParameters));
}

int64_t SearchChoice::QueriesAtOnce(const Task& task) const {
  return batch == 0 ? task.search.query_count : std::min(256 * batch, task.search.query_count);
}

product::Job JobOf(const Task& task, const SearchChoice& choice, v1::Argument search) {
  const char* const file = "kernels/families/knn/minima.cuh";
  const std::string scores =
      fmt::format("knn::LeastScores<knn::Metric({}),ELEMENT_B,{},{}>",
                  static_cast<int>(task.metric), choice.span, choice.pointed != 0);
  return {.family = "knn",
          .product = ProductOf(task),
          .scheduler = {{file, "knn::OneMatrix"}},
          .epilogue = {{{file, scores, std::move(search)}, choice.span}}};
}

bool SuitsGemv(const Task& task, const v1::Environment& gpu) {
  return gpu.compute_capability() >= 80 && ByProducts(task.metric) && task.element_bytes() <= 2 &&
         RowAlignment(task) >= 16;
}

// Sixteen of i8 would take as many registers each, once widened.
int WidthOf(const Task& task) {
  return std::min(std::min(RowAlignment(task), 16) / task.element_bytes(), 8);
}

v1::KernelStep KernelFor(const Task& task, std::string_view name) {
  v1::KernelStep kernel = KernelNamed("knn", name);
  kernel.set_tensor_cores(name == "gemv");
  Define(kernel, "METRIC", fmt::format("Metric({})", static_cast<int>(task.metric)));
  Define(kernel, "ELEMENT", ElementName(task.vectors.dtype));
  Define(kernel, "WIDTH", WidthOf(task));
  return kernel;
}

Status AddGpuSteps(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  return Planner(plan, task, gpu, strategy).AddSteps();
}

}  // namespace hone::kernels::knn
