// Guesses and plans for team.cu.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/common/steps.h"
#include "kernels/device/divisor.h"
#include "kernels/families/rows/strategies.h"
#include "kernels/families/rows/team.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::rows {
namespace {

constexpr int kMostItems = 16;
constexpr size_t kMostTeams = 40;  // Each is a module of its own.

struct TeamChoice {
  int threads = 0;
  int items = 0;
  int vector = 0;  // In bytes.
  int cluster = 0;
  int split = 0;

  int blocks() const { return std::max({cluster, split, 1}); }

  const char* name() const {
    if (blocks() > 1) return cluster > 1 ? "cluster" : "split";
    if (threads == 1) return "thread";
    return threads <= 32 ? "warp" : "block";
  }
};

constexpr auto kTeamParameters = std::to_array<Parameter<TeamChoice>>({
    {"threads", &TeamChoice::threads},
    {"items", &TeamChoice::items},
    {"vector", &TeamChoice::vector},
    {"cluster", &TeamChoice::cluster},
    {"split", &TeamChoice::split},
});

// A row of x may start anywhere, but a map's row of y must start as far from a vector's boundary.
int WidestVector(const Task& task) {
  const int size = ElementBytes(task.dtype);
  if (task.table.x.stride != 1 || task.table.y.stride != 1) return size;
  if (!IsMap(task.function)) return 16;
  int64_t apart = 16 | task.alignments.front() | task.alignments[task.inputs];
  if (task.residual) apart |= task.alignments[*task.residual] | task.alignments[task.inputs + 1];
  for (const auto& [x, y] : task.order.strides) apart |= (x - y) * size;
  return AlignmentOf(apart);
}

bool IsRagged(const Task& task, int vector) {
  int64_t starts = task.table.columns;
  for (const RowOrder::Offsets& strides : task.order.strides) starts |= strides.x;
  return AlignmentOf(task.alignments.front() | starts * ElementBytes(task.dtype)) < vector;
}

int LoadedRegisters(const TeamChoice& c, const Task& task) {
  return (task.residual ? 2 : 1) * c.items * c.vector / 4;
}

const char* TeamRefusal(const TeamChoice& c, const Task& task, const v1::Environment& gpu) {
  const bool in_warp =
      c.threads > 0 && c.threads < 32 && std::has_single_bit(static_cast<unsigned>(c.threads));
  const bool whole_warps = c.threads > 0 && c.threads <= 1024 && c.threads % 32 == 0;
  if ((!in_warp && !whole_warps) || c.items < 1 || c.items > kMostItems ||
      !IsOneOf(c.vector, {2, 4, 8, 16}) || c.cluster > kMostClusterBlocks ||
      (c.cluster > 1 && c.split > 1) || (in_warp && c.blocks() > 1))
    return "its parameters are out of range";
  if (c.vector < ElementBytes(task.dtype) || c.vector > WidestVector(task))
    return "the rows do not suit its vectors";
  if (c.threads * (LoadedRegisters(c, task) + 32) > 1 << 16)
    return "its items do not fit in registers";
  if (c.cluster > 1 && gpu.compute_capability() < 90) return "clusters need compute capability 9.0";
  if (task.table.rows / (c.threads <= 32 && c.blocks() == 1 ? 4 : 1) >= INT32_MAX / c.blocks())
    return "it would have over 2^31 blocks";
  return nullptr;
}

Team TeamOf(const TeamChoice& c, const Task& task) {
  const int vector = c.vector / ElementBytes(task.dtype);
  const Meeting several = c.cluster > 1 ? Meeting::kCluster : Meeting::kLeave;
  const Meeting meeting = c.blocks() > 1 ? several : Meeting::kNone;
  const bool covers = task.table.columns / vector <= int64_t{c.threads} * c.items * c.blocks();
  return {c.threads, c.items, vector, meeting, covers && c.split <= 1, IsRagged(task, c.vector)};
}

double EstimateUs(const TeamChoice& c, const Task& task, const Hardware& gpu) {
  const Team team = TeamOf(c, task);
  const bool maps = IsMap(task.function);
  const auto row_bytes = static_cast<double>(task.table.columns * ElementBytes(task.dtype));
  const double bytes = static_cast<double>(task.table.rows) * row_bytes;
  const double turns = std::max(std::ceil(row_bytes / c.vector / team.turn() / c.blocks()), 1.0);
  const double passes = maps && !team.resident ? 2 : 1;
  const double blocks =
      std::ceil(static_cast<double>(task.table.rows) / team.block_rows()) * c.blocks();
  const double each = std::ceil(blocks / gpu.processors());
  const int registers = static_cast<int>(RoundUp(LoadedRegisters(c, task) + 24, 8));
  const int fitting = std::min(std::min(2048, (1 << 16) / registers) / team.block_threads(), 32);
  const auto resident = std::min<double>(each, fitting);

  // A second pass finds its rows in L2 unless too many are under way.
  const double under_way =
      c.split > 1 ? bytes
                  : resident * gpu.processors() * team.block_rows() * row_bytes / c.blocks();
  const double rereading = (passes - 1) * (under_way > 16e6 ? 1 : 0.3);
  const double scattering = std::sqrt(std::max(64.0 / c.threads / c.vector, 1.0));
  const double memory =
      gpu.MemoryUs(bytes * ((maps ? 2 : 1) * (task.residual ? 2 : 1) + rereading) * scattering);

  const double merging = 8 * std::log2(std::min(c.threads, 32)) * (c.threads > 32 ? 2 : 1);
  const double instructions =
      70 + merging + turns * passes * c.items * (8 + team.vector * (maps ? 8 : 3));
  const double block_us = gpu.InstructionsUs(team.block_threads() * instructions);
  const double waits =
      turns * passes * 0.8 + (c.threads > 32 ? 0.2 : 0) + (c.cluster > 1 ? 0.5 : 0);
  const double on_chip = each * Slowest({block_us, (waits + block_us) / std::max(resident, 1.0)});
  return gpu.LaunchUs() - 1 + (c.split > 1 ? gpu.ExtraStepUs() : 0) + Slowest({memory, on_chip}) +
         0.15 * on_chip;
}

// With as few items as cover a row, and in turns.
std::vector<TeamChoice> Teams(const Task& task, const v1::Environment& gpu) {
  std::vector<TeamChoice> shapes =
      Vary<TeamChoice>({{}}, &TeamChoice::threads, {64, 128, 256, 512, 1024});
  const std::vector<TeamChoice> blocks = shapes;
  std::ranges::copy(Vary<TeamChoice>({{}}, &TeamChoice::threads, {1, 2, 4, 8, 16, 32}),
                    std::back_inserter(shapes));
  std::ranges::copy(Vary(blocks, &TeamChoice::cluster, {2, 4, 8}), std::back_inserter(shapes));
  for (const int each : {1, 2, 4, 8}) {
    const auto split = static_cast<int>(int64_t{each} * gpu.processors() / task.table.rows);
    if (split > 1)
      std::ranges::copy(Vary(blocks, &TeamChoice::split, {split}), std::back_inserter(shapes));
  }
  const int widest = WidestVector(task);
  std::vector<TeamChoice> teams;
  for (TeamChoice c : Vary(shapes, &TeamChoice::vector, {widest, widest / 2})) {
    const int64_t vectors =
        std::max<int64_t>(task.table.columns * ElementBytes(task.dtype) / c.vector, 1);
    if (int64_t{c.threads} * c.blocks() >= 2 * vectors) continue;
    const int64_t covering = CeilDiv(vectors, int64_t{c.threads} * c.blocks());
    for (c.items = 1; c.items <= std::min<int64_t>(covering, kMostItems); ++c.items) {
      if ((c.items == covering || IsOneOf(c.items, {4, 8})) && TeamRefusal(c, task, gpu) == nullptr)
        teams.push_back(c);
    }
  }
  return teams;
}

void AddTeam(v1::Plan& plan, const Task& task, const Team& team, int parts, int left_parts) {
  const int vector_bytes = team.vector * ElementBytes(task.dtype);
  bool affine_vectors = !team.ragged;
  for (const auto& [slot, line] :
       {std::pair(task.affine.weight, task.table.weight), {task.affine.bias, task.table.bias}})
    affine_vectors &= !slot || (task.alignments[*slot] >= vector_bytes && line.stride == 1);
  v1::KernelStep kernel = KernelNamed("rows", "team");
  kernel.mutable_module()->mutable_constants()->insert({
      {"ELEMENT", ElementName(task.dtype)},
      {"FUNCTION", fmt::format("Function({})", static_cast<int>(task.function))},
      {"TEAM", fmt::format("{},{},{},Meeting({}),{},{}", team.threads, team.items, team.vector,
                           static_cast<int>(team.meeting), team.resident, team.ragged)},
      {"RANK", std::to_string(std::max(task.order.rank, 1))},
      {"WEIGHT", fmt::to_string(task.affine.weight.has_value())},
      {"BIAS", fmt::to_string(task.affine.bias.has_value())},
      {"AFFINE_VECTORS", fmt::to_string(affine_vectors)},
      {"STATISTICS", fmt::to_string(task.statistics > 0)},
      {"RESIDUAL", fmt::to_string(task.residual.has_value())},
      {"TARGET", fmt::to_string(task.targeted)},
  });
  kernel.mutable_grid()->set_x(CeilDiv(task.table.rows, team.block_rows()) * parts);
  kernel.mutable_block()->set_x(team.block_threads());
  if (team.meeting == Meeting::kCluster) kernel.set_cluster_blocks(parts);
  AddKernel(plan, std::move(kernel), task.TableArgument(), ScalarArgument(task.order),
            ScalarArgument(Divisor::Of(parts)), SlotArgument(task.workspace_slot()),
            ScalarArgument(left_parts));
}

}  // namespace

Guesses GpuGuesses(const Task& task, const Hardware& gpu, const Restriction& only) {
  std::vector<std::pair<double, TeamChoice>> priced;
  for (const TeamChoice& c : Teams(task, gpu.environment())) {
    if (only.Admits(c.name())) priced.emplace_back(EstimateUs(c, task, gpu), c);
  }
  return Shortlist(
      Cheapest(std::move(priced), only.wants_all() ? SIZE_MAX : kMostTeams,
               [](const TeamChoice& c) { return StrategyOf(c.name(), c, kTeamParameters); }),
      gpu, only);
}

Status AddGpuSteps(v1::Plan& plan, const Task& task, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  const auto c = ChoiceOf<TeamChoice>(strategy, kTeamParameters);
  if (strategy.name() != c.name()) return Ineligible("a team of that size is named '{}'", c.name());
  if (const char* refusal = TeamRefusal(c, task, gpu)) return Ineligible("{}", refusal);
  Team team = TeamOf(c, task);
  AddTeam(plan, task, team, c.blocks(), 0);
  if (team.meeting == Meeting::kLeave) {
    ReserveWorkspace(plan, task.table.rows * c.split * kStatisticBytes);
    if (!IsMap(task.function)) team = {256, 1, 1, Meeting::kCollect, false, false};
    team.meeting = Meeting::kCollect;
    AddTeam(plan, task, team, IsMap(task.function) ? c.split : 1, c.split);
  }
  return SetOverlap(plan, strategy, gpu);
}

}  // namespace hone::kernels::rows
