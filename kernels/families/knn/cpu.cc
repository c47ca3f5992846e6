// Threads share the vectors to score a batch of queries, and then share the queries to refine them.
#include "kernels/common/cpu.h"

#include <algorithm>
#include <optional>

#include "kernels/families/knn/cpu_copies.h"
#include "kernels/families/knn/cpu_refiner.h"
#include "kernels/families/knn/strategies.h"
#include "kernels/product/cpu/kernel.h"
#include "kernels/product/cpu/micro.h"
#include "tuning/family/plan.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::knn {
namespace {

constexpr i64 kBlockVectors = 192;  // Whole groups, and whole strips of the product.
constexpr i64 kBlockDepth = 256;
constexpr i64 kMostBatchScoreBytes = 64 << 20;

struct CpuSearch {
  Metric metric;
  int dtype;
  CpuTeam team;
  i64 batch;
  bool multiplies;  // The sums come from the CPU's main loop.
};

// Vectors by a batch of queries, whose transpose is read where it lies.
product::CpuCall ProductCallOf(const CpuSearch& call, i64 queries, i64 dim) {
  const i64 set = call.team.instruction_set;
  i64 tile_m = product::kPortableRows;
  i64 tile_n = product::kPortableColumns;
  if (set != kPortable) {
    const InstructionSet& instructions = kInstructionSets.at(set);
    const int vectors =
        queries * 4 > 2LL * instructions.vector_bytes ? instructions.registers / 8 : 2;
    tile_m = product::TileRows(instructions.registers, vectors);
    tile_n = vectors * instructions.vector_bytes / 4;
  }
  const i64 columns = RoundUp(queries, tile_n);
  const i64 pitch =
      columns | 16;  // Rows that are a power of two apart would share few sets of the cache.
  return {.shape = {1, kBlockVectors, columns, dim, {}, {0, pitch, 1}, {0, pitch, 1}},
          .dtype = v1::DTYPE_F32,
          .b_dtype = v1::DTYPE_F32,
          .c_dtype = v1::DTYPE_F32,
          .sums_in_c = true,
          .threads = 1,
          .instruction_set = set,
          .tile_m = tile_m,
          .tile_n = tile_n,
          .block_m = kBlockVectors,
          .block_n = columns,
          .block_k = CeilDiv(dim, CeilDiv(dim, kBlockDepth)),
          .pack_b = 0};
}

class Batch {
 public:
  Batch(const CpuSearch& call, const Search& search, i64 first)
      : call_(call),
        search_(search),
        loops_(MetricLoopsOf(call.metric, call.team.instruction_set)),
        first_(first),
        widener_(search.queries, call.dtype, search.ruler.dim),
        queries_(widener_(first, std::min(call.batch, search.query_count - first))),
        product_(ProductCallOf(call, queries_.count, search.ruler.dim)),
        pitch_(call.multiplies ? product_.shape.c.row : queries_.count),
        transposed_(call.multiplies ? search.ruler.dim * pitch_ : 0) {
    for (i64 j = 0; j < queries_.count; ++j) {
      exact_.push_back(loops_.prepare(queries_[j], search.ruler));
      terms_.push_back(TermsOfQuery(call.metric, exact_[j].moments, search.ruler));
      for (i64 i = 0; call.multiplies && i < search.ruler.dim; ++i)
        transposed_[i * pitch_ + j] = queries_[j][i];
    }
  }

  void Run() const {
    call_.team.Share(CeilDiv(search_.vector_count, kBlockVectors),
                     [&](i64, i64 begin, i64 end) { ScoreBlocks(begin, end); });
    call_.team.Share(queries_.count, [&](i64, i64 begin, i64 end) {
      CpuRefiner refiner(call_.metric, search_, loops_, call_.dtype, notes());
      for (i64 j = begin; j < end; ++j) {
        if (search_.k > 0) {
          refiner.WriteNearest(first_ + j, exact_[j], &search_.scores.At<float>(j, 0));
        } else {
          refiner.WriteDistances(first_ + j, exact_[j]);
        }
      }
    });
  }

 private:
  VectorNote* notes() const { return reinterpret_cast<VectorNote*>(search_.vector_terms); }

  void ScoreBlocks(i64 begin, i64 end) const {
    Widener widener(search_.vectors, call_.dtype, search_.ruler.dim);
    const i64 group = search_.group;
    std::vector<float> sums(kBlockVectors * pitch_);
    std::vector<float> least(kBlockVectors / group * pitch_);
    std::vector<char> scratch(call_.multiplies ? product_.workspace_bytes() + kMaxAlignment : 0);
    // The first batch leaves the notes for the rest.
    const bool takes_notes = first_ == 0;
    std::optional<CopyFinder> copies;
    if (takes_notes && search_.k > 0 && !IsScoredExactly(call_.metric))
      copies.emplace(search_, call_.dtype, (end - begin) * kBlockVectors);
    for (i64 first = begin * kBlockVectors;
         first < std::min<i64>(end * kBlockVectors, search_.vector_count); first += kBlockVectors) {
      const FloatRows vectors =
          widener(first, std::min(kBlockVectors, search_.vector_count - first));
      if (call_.multiplies) Multiply(vectors, sums.data(), scratch.data());
      VectorNote* const of_block = notes() + first;
      if (!call_.multiplies || takes_notes)
        loops_.survey(vectors, call_.multiplies ? FloatRows{} : queries_, search_.ruler,
                      takes_notes ? of_block : nullptr, sums.data(), pitch_);
      if (copies)
        copies->MarkSurplus(first, vectors, {sums.data(), pitch_, vectors.count}, of_block);
      const i64 groups = CeilDiv(vectors.count, group);
      for (i64 g = 0; g < groups; ++g) {
        loops_.score(
            {&sums[g * group * pitch_], pitch_, std::min(group, vectors.count - g * group)},
            queries_.count, of_block + g * group, terms_.data(), &least[g * pitch_]);
      }
      StoreScores(least.data(), first / group, groups);
    }
  }

  void StoreScores(const float* least, i64 first_group, i64 groups) const {
    for (i64 j = 0; j < queries_.count; ++j) {
      for (i64 g = 0; g < groups; ++g)
        search_.scores.At<float>(search_.k > 0 ? j : first_ + j, first_group + g) =
            least[g * pitch_ + j];
    }
  }

  void Multiply(const FloatRows& vectors, float* sums, char* scratch) const {
    product::CpuCall call = product_;
    call.shape.m = vectors.count;
    call.shape.a = {0, vectors.pitch, 1};
    product::Multiply(
        call, reinterpret_cast<const char*>(vectors.data),
        reinterpret_cast<const char*>(transposed_.data()), sums, [](const product::SumBlock&) {},
        scratch + -reinterpret_cast<uintptr_t>(scratch) % kMaxAlignment);
  }

  const CpuSearch& call_;
  const Search& search_;
  MetricLoops loops_;
  i64 first_;
  Widener widener_;
  FloatRows queries_;
  product::CpuCall product_;
  i64 pitch_;  // Of the table of sums.
  std::vector<float> transposed_;
  std::vector<CpuQuery> exact_;
  std::vector<Terms> terms_;
};

}  // namespace

Guesses CpuGuesses(const Task& task, const v1::Environment& cpu, const Restriction&) {
  const Search& s = task.search;
  const auto dim = static_cast<double>(s.ruler.dim);
  Guesses guesses;
  for (const int multiplies : std::set<int>{0, ByProducts(task.metric) && s.query_count > 2}) {
    for (const int span : task.selects() ? std::set{1, 8, 16, 32, 64} : std::set{1}) {
      const i64 fitting = task.selects()
                              ? kMostBatchScoreBytes / 4 * span / std::max(s.vector_count, 1) + 1
                              : s.query_count;
      std::set<i64> batches;
      for (const i64 most : {64, 128, 256, 512})
        batches.insert(std::min<i64>(
            RoundUp(CeilDiv(s.query_count, CeilDiv(s.query_count, std::min(most, fitting))), 16),
            s.query_count));
      for (const i64 batch : batches) {
        const auto width = static_cast<double>(batch);
        const double pair = multiplies != 0 ? 0.2 * dim * (1 + 24 / width + width / 4000)
                                            : (dim + 30) * (1 + 2 / width);
        const double each = s.vector_count * (pair + 2 + 20.0 / span) +
                            std::min(s.kept() * span, s.vector_count) * (3 * dim + 100);
        for (Guess& guess : TeamGuesses(cpu, s.query_count * each)) {
          guess.strategy.mutable_parameters()->insert(
              {{"multiplies", multiplies}, {"span", span}, {"batch", batch}});
          guesses.push_back(std::move(guess));
        }
      }
    }
  }
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  return guesses;
}

Status AddCpuStep(v1::Plan& plan, const Task& given, const v1::Environment& cpu,
                  const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const CpuTeam team, CpuTeam::Of(strategy, cpu));
  Task task = given;
  Search& s = task.search;
  const int64_t span = ParameterOf(strategy, "span");
  const CpuSearch call{task.metric, task.vectors.dtype, team,
                       std::min<i64>(ParameterOf(strategy, "batch"), s.query_count),
                       ParameterOf(strategy, "multiplies") != 0};
  if (span < 1 || span > (task.selects() ? 64 : 1) || kBlockVectors % span != 0 || call.batch < 1 ||
      call.batch > 4096)
    return Ineligible("its parameters are out of range");
  if (call.multiplies && !ByProducts(task.metric)) return Ineligible("the metric is no product");
  s.group = static_cast<int>(span);
  s.scores = {nullptr, RoundUp(s.groups(), 16) | 16, 1};
  Places places;
  places.vector_terms = ReserveWorkspace(plan, s.vector_count * i64{sizeof(VectorNote)});
  if (task.selects()) places.scores = ReserveWorkspace(plan, 4 * call.batch * s.scores.pitch);
  AddHostCall(plan, kCpuFunction,
              {SearchArgument(task, places, 0, s.query_count), ScalarArgument(call)});
  return OkStatus();
}

void RunOnCpu(std::span<void* const> arguments) {
  const auto search = ValueOf<Search>(arguments[0]);
  const auto call = ValueOf<CpuSearch>(arguments[1]);
  for (i64 first = 0; first < search.query_count; first += call.batch)
    Batch(call, search, first).Run();
}

}  // namespace hone::kernels::knn
