// Which ways to run a search on a GPU are worth trying.
#include <algorithm>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/families/knn/gpu_choice.h"
#include "kernels/families/knn/strategies.h"
#include "kernels/product/gpu/hopper.h"
#include "kernels/product/gpu/pack.h"
#include "kernels/product/gpu/portable.h"
#include "kernels/product/main_loops.h"

namespace hone::kernels::knn {
namespace {

constexpr double kMostScoreBytes = 1 << 29;  // Of a batch.

// A way to score, before the choice of its span.
struct Scorer {
  v1::Strategy strategy;
  SearchChoice choice;
  double time_us;
  int least_span;
  int most_span;
  double pointing_us = INFINITY;  // What pointers would add, if it can give them.
};

double PairsOf(const Task& task) {
  return 1.0 * task.search.query_count * task.search.vector_count;
}

double ReadingUs(const Task& task, const Hardware& gpu) {
  return gpu.MemoryUs(1.0 * task.search.vector_count * static_cast<double>(task.search.ruler.dim) *
                      task.element_bytes());
}

void AddStreamScorers(const Task& task, const Hardware& gpu, std::vector<Scorer>& scorers) {
  const Search& s = task.search;
  const int width = WidthOf(task);
  const double each = ByProducts(task.metric) ? 1 : 2.5;
  for (const SearchChoice& c :
       Vary(Vary(Vary<SearchChoice>({{}}, &SearchChoice::lanes, {1, 2, 4, 8, 16, 32}),
                 &SearchChoice::tile_q, {1, 2, 4, 8, 16}),
            &SearchChoice::tile_v, {2, 4, 8})) {
    if (c.tile_q * c.tile_v > 64 || c.tile_q >= 2 * s.query_count ||
        (c.lanes > 1 && int64_t{c.lanes} * width > s.ruler.dim))
      continue;
    const double tile = c.tile_q * c.tile_v;
    const auto loads = static_cast<double>(CeilDiv(s.ruler.dim, int64_t{c.lanes} * width));
    const double run_bytes = c.lanes * width * task.element_bytes();
    const double load = 2 + (task.element_bytes() < 4 ? width : 0);
    const double instructions =
        loads * (width * (tile * each + c.tile_v) + load * (c.tile_q + c.tile_v) +
                 8 * c.tile_v * std::max(64 / run_bytes, 1.0)) +
        tile * (3 + 4 * std::log2(c.lanes)) + 25 * c.tile_v;
    const double threads =
        static_cast<double>(CeilDiv(s.query_count, c.tile_q)) * s.vector_count / c.tile_v * c.lanes;
    const double on_chip =
        gpu.InstructionsUs((tile > 32 ? 1.4 : 1.25) * threads * instructions / gpu.processors());
    const double memory = ReadingUs(task, gpu) * std::pow(std::max(256 / run_bytes, 1.0), 0.05);
    scorers.push_back({MakeStrategy(v1::STRATEGY_KIND_GPU, "stream"), c, Slowest({on_chip, memory}),
                       32 / c.lanes * c.tile_v, 256});
  }
}

void AddGemvScorers(const Task& task, const Hardware& gpu, std::vector<Scorer>& scorers) {
  const auto tiles = static_cast<double>(CeilDiv(task.search.query_count, kStripHeight));
  for (const SearchChoice& c : Vary(Vary<SearchChoice>({{}}, &SearchChoice::tile_v, {16, 32}),
                                    &SearchChoice::depth, {4, 2})) {
    const double on_chip = ReadingUs(task, gpu) * tiles * (0.25 + 3.0 / c.tile_v);
    scorers.push_back({MakeStrategy(v1::STRATEGY_KIND_GPU, "gemv"), c,
                       Slowest({on_chip, ReadingUs(task, gpu)}), 8, c.tile_v});
  }
}

// The collection is long, so neither splitting k nor filling the last wave matters.
void AddHopperScorers(const Task& task, const product::Job& job, const Hardware& gpu,
                      const Scorer& base, std::vector<Scorer>& scorers) {
  if (!product::kHopperLoop.eligibility(job, gpu.environment()).ok()) return;
  const int64_t queries = task.search.query_count;
  const auto k_bytes = static_cast<double>(
      RoundUp(job.product.shape.k * task.element_bytes(), hopper::kSwizzleBytes));
  for (product::HopperChoice c :
       Vary<product::HopperChoice>({{0, 64, 128, 1},
                                    {0, 64, 256, 1},
                                    {0, 64, 256, 2, 1},
                                    {0, 128, 128, 2, 1},
                                    {0, 128, 256, 2},
                                    {0, 256, 128, 2}},
                                   &product::HopperChoice::cluster_m, {1, 2})) {
    if (c.tile_m * c.cluster_m / 2 >= RoundUp(queries, 64)) continue;
    c.group = 16;
    c.stages = std::min(
        8, (product::kHopperSharedBytes - 1024) / (c.tile_m + c.tile_n) / hopper::kSwizzleBytes);
    const double sums = static_cast<double>(RoundUp(queries, int64_t{c.tile_m} * c.cluster_m)) *
                        task.search.vector_count / gpu.processors();
    const double traffic = 1.0 / c.tile_n + 1.0 / c.tile_m / (c.cluster_m > 1 ? 2 : 1.5);
    const double multiplying =
        gpu.CyclesUs(sums * k_bytes * Slowest({gpu.wgmma() / 3400, traffic / 50}));
    const double epilogue = gpu.InstructionsUs(sums * (3 + 2 * VectorTerms(task.metric)));
    const double pointing = gpu.InstructionsUs(sums * 12);
    const double on_chip =
        c.ping_pong != 0 ? Slowest({multiplying, 2 * epilogue}) : multiplying + epilogue;
    scorers.push_back(
        {c.ToStrategy(), base.choice, base.time_us + Slowest({on_chip, ReadingUs(task, gpu)}), 8,
         c.tile_n,
         (c.ping_pong != 0 ? std::max(2 * (epilogue + pointing) - on_chip, pointing / 3)
                           : pointing)});
  }
}

void AddMainLoopScorers(const Task& task, const Hardware& gpu, const Restriction& only,
                        std::vector<Scorer>& scorers) {
  product::Job job = JobOf(task, {.span = 1});
  const product::Product given = job.product;
  for (const int factors : std::set{0, product::FactorsToPack(given)}) {
    v1::Plan packing;
    const StatusOr<product::Product> product =
        factors == 0 ? given : product::AddPacking(packing, given, factors);
    if (!product.ok()) continue;
    job.product = *product;
    const double passes = (factors & product::kPackB) != 0 ? 3 : 1;  // One is for the terms.
    const Scorer base{
        {},
        {.pack = factors},
        passes * ReadingUs(task, gpu) + gpu.ExtraStepUs() * (1 + packing.steps_size()),
        0,
        0};
    const size_t before = scorers.size();
    if (only.Admits("hopper")) AddHopperScorers(task, job, gpu, base, scorers);
    if (scorers.size() > before || !only.Admits("portable")) continue;
    double behind = 1;
    for (Guess& guess : product::kPortableLoop.guesses(job, gpu, only.whole() ? SIZE_MAX : 12)) {
      const auto c = product::PortableChoice::Of(guess.strategy);
      scorers.push_back({std::move(guess.strategy), base.choice,
                         base.time_us + guess.cost * (behind += 0.01), 8, c.tile_n / c.warps_n,
                         gpu.InstructionsUs(PairsOf(task) * 12 / gpu.processors())});
    }
  }
}

// Writing the scores, reading them twice, and measuring the best groups.
double RefiningUs(const Task& task, const SearchChoice& c, const Hardware& gpu) {
  const Search& s = task.search;
  const double score_bytes = (c.pointed != 0 ? 7.0 : 4.0) * s.vector_count / c.span;
  const double measured = std::min(
      s.kept() *
          (c.pointed != 0 ? 1 + 1.0 * s.kept() * c.span * c.span / (s.vector_count + 1) : c.span),
      1.0 * s.vector_count);
  const double measured_bytes = measured * (static_cast<double>(s.ruler.dim) * 2 + 100);
  const double one_us = 8 + (2 * score_bytes + measured_bytes) / (40.0 * c.threads);
  const double waves =
      std::ceil(s.query_count / (gpu.processors() * (c.threads == 256 ? 3.0 : 1.0)));
  return Slowest(
      {waves * one_us, gpu.MemoryUs(s.query_count * (3 * score_bytes + measured_bytes))});
}

// The fewest whose scores fit, and twice as many.
std::set<int> Batches(const Task& task, int span) {
  const int64_t units = CeilDiv(task.search.query_count, 256);
  const auto fewest =
      task.selects() ? static_cast<int64_t>(4 * PairsOf(task) / span / kMostScoreBytes) + 1 : 1;
  std::set<int> batches;
  for (const int64_t count : {fewest, 2 * fewest}) {
    const int64_t size = CeilDiv(units, std::min<int64_t>(count, kMostBatches));
    batches.insert(size == units ? 0 : static_cast<int>(size));
  }
  return batches;
}

// A scorer with each way to group, batch and refine.
Guesses VariantsOf(const Scorer& scorer, const Task& task, const Hardware& gpu) {
  std::vector<SearchChoice> choices = Vary({scorer.choice}, &SearchChoice::span, {1});
  if (task.selects())
    choices = Vary(Vary(choices, &SearchChoice::span, {1, 8, 16, 32, 64, 128, 256}),
                   &SearchChoice::threads, {256, 1024});
  if (std::isfinite(scorer.pointing_us)) choices = Vary(choices, &SearchChoice::pointed, {0, 1});
  Guesses variants;
  for (SearchChoice c : choices) {
    if (c.span > 1 ? c.span < scorer.least_span || c.span > scorer.most_span : c.pointed != 0)
      continue;
    for (const int batch : Batches(task, c.span)) {
      c.batch = batch;
      const int64_t count = CeilDiv(task.search.query_count, c.QueriesAtOnce(task));
      const double rest =
          task.selects() ? RefiningUs(task, c, gpu) : gpu.MemoryUs(12 * PairsOf(task));
      variants.push_back(
          {scorer.strategy, gpu.LaunchUs() + scorer.time_us +
                                (c.pointed != 0 ? scorer.pointing_us : 0) + rest +
                                static_cast<double>(count - 1) * (20 + ReadingUs(task, gpu) / 4)});
      c.AddTo(variants.back().strategy);
    }
  }
  return variants;
}

}  // namespace

Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only) {
  std::vector<Scorer> scorers;
  if (only.Admits("stream")) AddStreamScorers(task, gpu, scorers);
  if (only.Admits("gemv") && SuitsGemv(task, gpu.environment())) AddGemvScorers(task, gpu, scorers);
  if (ByProducts(task.metric)) AddMainLoopScorers(task, gpu, only, scorers);
  Guesses guesses;
  for (const Scorer& scorer : scorers) {
    Guesses of_scorer = VariantsOf(scorer, task, gpu);
    // The variants of one scorer must not crowd out the next.
    std::ranges::stable_sort(of_scorer, {}, &Guess::cost);
    for (size_t i = 0; i < std::min<size_t>(of_scorer.size(), only.wants_all() ? SIZE_MAX : 4); ++i)
      guesses.push_back({std::move(of_scorer[i].strategy),
                         of_scorer[i].cost * (1 + 0.015 * static_cast<double>(i))});
  }
  return Shortlist(std::move(guesses), gpu, only);
}

}  // namespace hone::kernels::knn
