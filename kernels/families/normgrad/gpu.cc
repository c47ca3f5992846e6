// Guesses and plans for sweep.cu and simple.cu, each of which total.cu follows.
#include <fmt/format.h>

#include <array>
#include <bit>
#include <utility>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/common/steps.h"
#include "kernels/families/normgrad/strategies.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::normgrad {
namespace {

constexpr int kMostItems = 8;
constexpr size_t kMostSweeps = 24;

struct SweepChoice {
  int threads = 0;  // Of a team.
  int teams = 0;    // In a block.
  int items = 0;
  int vector = 0;  // In bytes.
  int blocks = 0;  // For each SM.

  int block_threads() const { return threads * teams; }
};

constexpr auto kSweepParameters = std::to_array<Parameter<SweepChoice>>({
    {"threads", &SweepChoice::threads},
    {"teams", &SweepChoice::teams},
    {"items", &SweepChoice::items},
    {"vector", &SweepChoice::vector},
    {"blocks", &SweepChoice::blocks},
});

int SumBytes(const Task& task) { return std::max(ElementBytes(task.dtype), 4); }
int64_t RowBytes(const Task& task) { return task.backward.columns * ElementBytes(task.dtype); }

// Two rows of dy and of x, the weight, and the totals.
int RegistersOf(const SweepChoice& c, const Task& task) {
  const int sums = task.totals() * c.vector / ElementBytes(task.dtype) * SumBytes(task) / 4;
  return 48 + c.items * (5 * std::max(c.vector / 4, 1) + sums);
}

const char* SweepRefusal(const SweepChoice& c, const Task& task) {
  const bool is_team = c.threads % 32 == 0 || std::has_single_bit(static_cast<unsigned>(c.threads));
  if (c.threads < 1 || c.threads > 1024 || !is_team || c.teams < 1 || c.block_threads() > 1024 ||
      c.block_threads() % 32 != 0 || c.items < 1 || c.items > kMostItems ||
      !IsOneOf(c.vector, {2, 4, 8, 16}) || c.blocks < 1 || c.blocks > 32)
    return "its parameters are out of range";
  if (c.vector < ElementBytes(task.dtype) || c.vector > task.widest_vector)
    return "the tensors do not suit its vectors";
  if (int64_t{c.threads} * c.items * c.vector < RowBytes(task)) return "it does not cover a row";
  if (RegistersOf(c, task) > std::min(255, (1 << 16) / c.block_threads()))
    return "its items do not fit in registers";
  return nullptr;
}

int64_t PartsOf(const SweepChoice& c, const Task& task, const v1::Environment& gpu) {
  return std::min<int64_t>(CeilDiv(task.backward.rows, c.teams),
                           int64_t{c.blocks} * gpu.processors());
}

// Each turn waits for memory, unless the SM has others to work on.
double EstimateUs(const SweepChoice& c, const Task& task, const Hardware& gpu) {
  const int64_t parts = PartsOf(c, task, gpu.environment());
  const auto turns = static_cast<double>(CeilDiv(task.backward.rows, parts * c.teams));
  const auto left =
      static_cast<double>(parts * task.totals() * task.backward.columns * SumBytes(task));
  const double memory =
      gpu.MemoryUs(3 * static_cast<double>(task.backward.rows * RowBytes(task)) + left);
  const double instructions = 60 + 14.0 * c.items * c.vector / ElementBytes(task.dtype);
  const double turn_us = gpu.InstructionsUs(c.blocks * c.block_threads() * instructions);
  const double on_chip = turns * Slowest({turn_us, 0.8});
  return gpu.LaunchUs() - 1 + (task.weighted ? gpu.ExtraStepUs() : 0) + Slowest({memory, on_chip}) +
         0.15 * on_chip;
}

// For each count of items, the smallest team that covers a row.
std::vector<SweepChoice> Sweeps(const Task& task) {
  std::vector<SweepChoice> sweeps;
  for (SweepChoice c : Vary<SweepChoice>({{.vector = task.widest_vector}}, &SweepChoice::items,
                                         {1, 2, 3, 4, 6, kMostItems})) {
    const int64_t needed = CeilDiv(RowBytes(task), int64_t{c.items} * c.vector);
    if (needed > 1024) continue;
    c.threads =
        static_cast<int>(needed < 32 ? std::bit_ceil<uint64_t>(needed) : RoundUp(needed, 32));
    if (int64_t{c.threads} * (c.items - 1) * c.vector >= RowBytes(task)) continue;
    int last_teams = 0;
    for (const int block : {128, 256, 512, 1024}) {
      c.teams = std::max(block / c.threads, 1);
      if (std::exchange(last_teams, c.teams) == c.teams) continue;
      const int fitting = (1 << 16) / (RegistersOf(c, task) * c.block_threads());
      for (c.blocks = fitting; c.blocks >= std::max(fitting / 2, 1); c.blocks /= 2) {
        if (SweepRefusal(c, task) == nullptr) sweeps.push_back(c);
      }
    }
  }
  return sweeps;
}

v1::KernelStep KernelOf(std::string_view name, const Task& task, int threads, int teams) {
  v1::KernelStep kernel = KernelNamed("normgrad", name);
  kernel.mutable_module()->mutable_constants()->insert({
      {"ELEMENT", ElementName(task.dtype)},
      {"CENTRED", fmt::to_string(task.centred)},
      {"TOTALS", std::to_string(task.totals())},
      {"THREADS", std::to_string(threads)},
      {"TEAMS", std::to_string(teams)},
  });
  kernel.mutable_block()->set_x(threads * teams);
  return kernel;
}

void AddWithTotals(v1::Plan& plan, const Task& task, v1::KernelStep kernel, int64_t parts) {
  kernel.mutable_grid()->set_x(parts);
  AddKernel(plan, std::move(kernel), task.BackwardArgument(), SlotArgument(task.workspace_slot()));
  if (!task.weighted) return;
  ReserveWorkspace(plan, parts * task.totals() * task.backward.columns * SumBytes(task));
  v1::KernelStep total = KernelNamed("normgrad", "total");
  (*total.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(task.dtype);
  total.mutable_grid()->set_x(CeilDiv(task.backward.columns, 32));
  total.mutable_grid()->set_y(task.totals());
  total.mutable_block()->set_x(1024);
  AddKernel(plan, std::move(total), task.BackwardArgument(), SlotArgument(task.workspace_slot()),
            ScalarArgument(static_cast<int>(parts)));
}

}  // namespace

Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only) {
  std::vector<std::pair<double, SweepChoice>> priced;
  for (const SweepChoice& c : Sweeps(task)) priced.emplace_back(EstimateUs(c, task, gpu), c);
  return WithSimple(Shortlist(
      Cheapest(std::move(priced), only.wants_all() ? SIZE_MAX : kMostSweeps,
               [](const SweepChoice& c) { return StrategyOf("sweep", c, kSweepParameters); }),
      gpu, only));
}

Status AddGpuSteps(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  if (strategy.name() == "simple") {
    AddWithTotals(plan, task, KernelOf("simple", task, 1024, 1),
                  std::min<int64_t>(task.backward.rows, gpu.processors()));
    return OkStatus();
  }
  const auto c = ChoiceOf<SweepChoice>(strategy, kSweepParameters);
  if (strategy.name() != "sweep")
    return Ineligible("the GPU's strategies are 'sweep' and 'simple'");
  if (const char* refusal = SweepRefusal(c, task)) return Ineligible("{}", refusal);
  v1::KernelStep kernel = KernelOf("sweep", task, c.threads, c.teams);
  kernel.mutable_module()->mutable_constants()->insert({
      {"VECTOR", std::to_string(c.vector / ElementBytes(task.dtype))},
      {"ITEMS", std::to_string(c.items)},
  });
  AddWithTotals(plan, task, std::move(kernel), PartsOf(c, task, gpu));
  return SetOverlap(plan, strategy, gpu);
}

}  // namespace hone::kernels::normgrad
