#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/device/geometry.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/plan.h"
#include "tuning/tensor.h"
#include "tuning/trial.h"

namespace hone::matmul {
namespace {

constexpr int kSharedBytes = 227 * 1024;  // The most that a block can have.
constexpr int kMaxStages = 16;            // More in flight than hides the memory's latency.
constexpr int kMaxAccumulators = 192;     // Of a consumer thread's 232 registers.
constexpr int64_t kMaxIndex = 1 << 30;    // Coordinates have 32 bits, and tiles overhang.

struct Operands {
  Lines a, b, c;

  bool a_along_k() const { return a.are_rows; }
  bool b_along_k() const { return !b.are_rows; }
};

struct Choice {
  Geometry shape;
  Schedule schedule;  // Without its work.
};

StatusOr<Operands> OperandsOf(const Product& product, const v1::Environment& gpu) {
  if (gpu.compute_capability() != 90) return Ineligible("wgmma needs compute capability 9.0");
  if (ElementBytes(product.dtype) != 2) return Ineligible("it takes only f16 and bf16");
  const Shape& s = product.shape;
  if (s.k == 0) return Ineligible("k is zero");
  if (std::max({s.m, s.n, s.k, s.batch * CeilDiv(s.m, 64) * CeilDiv(s.n, 16)}) > kMaxIndex) {
    return Ineligible("a size or the number of tiles is beyond 2^30");
  }
  const std::optional<Lines> a = LinesOfA(product);
  const std::optional<Lines> b = LinesOfB(product);
  const std::optional<Lines> c = LinesOfC(product);
  if (!a || !b || !c || !c->are_rows || std::min({a->alignment, b->alignment, c->alignment}) < 16) {
    return Ineligible("TMA needs contiguous rows or columns that are aligned to 16 bytes");
  }
  // It clips loads to the element, but stores only to the next 16 bytes.
  if (c->length % 8 != 0)
    return Ineligible("TMA stores rows whose length is a multiple of 16 bytes");
  return Operands{*a, *b, *c};
}

Status CheckChoice(const Choice& choice, const Operands& operands) {
  const auto& [g, schedule] = choice;
  const auto within = [](int value, int low, int high) { return value >= low && value <= high; };
  if (!within(g.consumers, 1, 2) || !within(g.tile_m, 64, 256) ||
      g.tile_m % (g.consumers * kWgmmaRows) != 0 || !within(g.tile_n, 16, 256) ||
      g.tile_n % 16 != 0 || !within(schedule.stages, 2, kMaxStages) ||
      !within(schedule.cluster_m, 1, 2) || !within(schedule.cluster_n, 1, 3 - schedule.cluster_m) ||
      schedule.group < 1) {
    return Ineligible("its parameters are out of range");
  }
  if (g.row_blocks() * g.tile_n / 2 > kMaxAccumulators)
    return Ineligible("its sums do not fit in registers");
  if (g.shared_bytes(schedule.stages) > kSharedBytes)
    return Ineligible("its stages do not fit in shared memory");
  if (!operands.b_along_k() && g.tile_n % 64 != 0) {
    return Ineligible("a B that is contiguous along n loads in boxes of 64 columns");
  }
  return OkStatus();
}

Schedule WorkOf(const Shape& s, const Choice& choice) {
  Schedule work = choice.schedule;
  work.rows = static_cast<int>(CeilDiv(s.m, int64_t{choice.shape.tile_m} * work.cluster_m));
  work.columns = static_cast<int>(CeilDiv(s.n, int64_t{choice.shape.tile_n} * work.cluster_n));
  work.batch = static_cast<int>(s.batch);
  work.k_tiles = static_cast<int>(CeilDiv(s.k, kTileK));
  work.group = std::min(work.group, work.rows);
  return work;
}

int64_t Units(const Schedule& work) { return int64_t{work.rows} * work.columns * work.batch; }

int64_t Waves(const Schedule& work, const v1::Environment& gpu) {
  return CeilDiv(Units(work), std::max(gpu.processors() / work.cluster_blocks(), 1));
}

// A rough count of cycles, only good for putting guesses in order. In each step of k an SM needs
// the tensor cores (4096 products a cycle), shared memory (128 bytes) and L2 (about 40 bytes), and
// all SMs together draw about 1700 bytes a cycle from memory.
double EstimateCycles(const Shape& s, const Choice& choice, const v1::Environment& gpu) {
  const Geometry& g = choice.shape;
  const Schedule work = WorkOf(s, choice);
  const double m = g.tile_m;
  const double n = g.tile_n;
  const double tensor = m * n * kTileK / 4096;
  const double shared = m / kWgmmaRows * (kWgmmaRows + n) + m + n;
  const double l2 = (m / work.cluster_n + n / work.cluster_m) * kSwizzleBytes / 40;
  const double step = std::max({tensor, shared, l2}) + 0.1 * (shared + l2);
  const double epilogue = 300 + m * n / 16 / g.consumers;
  const double on_chip = static_cast<double>(Waves(work, gpu)) * (work.k_tiles * step + epilogue);
  const double memory =
      static_cast<double>(s.batch * (s.m + s.n)) * static_cast<double>(s.k) * 2 / 1700;
  const double launch = work.cluster_blocks() > 1 ? 6500 : 6000;
  return launch + std::max(on_chip, memory) + 0.1 * std::min(on_chip, memory);
}

// Every tile and cluster, each with as many stages as fit.
std::vector<Choice> PlainChoices() {
  std::vector<Choice> all;
  for (const auto& [tile_m, consumers] : {std::pair(64, 1), {128, 1}, {128, 2}, {256, 2}}) {
    for (int tile_n = 16; tile_n <= 256; tile_n += 16) {
      const Geometry g{tile_m, tile_n, consumers};
      int stages = kMaxStages;
      while (g.shared_bytes(stages) > kSharedBytes) --stages;
      for (const auto& [cluster_m, cluster_n] : {std::pair(1, 1), {2, 1}, {1, 2}}) {
        all.push_back(
            {g, {.stages = stages, .cluster_m = cluster_m, .cluster_n = cluster_n, .group = 8}});
      }
    }
  }
  return all;
}

// Whether a smaller tile or cluster would cover the matrix just as well.
bool IsOversized(const Shape& s, const Choice& choice, const Operands& operands) {
  const auto& [g, schedule] = choice;
  return g.tile_m * schedule.cluster_m / 2 >= RoundUp(s.m, kWgmmaRows) ||
         g.tile_n > RoundUp(s.n, operands.b_along_k() ? 16 : 64) ||
         (schedule.cluster_n > 1 && g.tile_n >= s.n);
}

v1::Strategy StrategyOf(const Choice& choice) {
  const auto& [g, schedule] = choice;
  return MakeStrategy(v1::STRATEGY_KIND_GPU, "hopper",
                      {{"tile_m", g.tile_m},
                       {"tile_n", g.tile_n},
                       {"consumers", g.consumers},
                       {"stages", schedule.stages},
                       {"cluster_m", schedule.cluster_m},
                       {"cluster_n", schedule.cluster_n},
                       {"group", schedule.group}});
}

Choice ChoiceOf(const v1::Strategy& strategy) {
  const auto get = [&](const char* name) { return static_cast<int>(ParameterOf(strategy, name)); };
  return {.shape = {get("tile_m"), get("tile_n"), get("consumers")},
          .schedule = {get("stages"), get("cluster_m"), get("cluster_n"), get("group")}};
}

v1::Argument MapArgument(const Product& product, const Lines& lines, int box_length,
                         int box_lines) {
  v1::Argument argument;
  v1::TensorMap& map = *argument.mutable_tensor_map();
  map.set_slot(lines.slot);
  map.set_dtype(product.dtype);
  const bool batched = lines.batch_stride != 0;
  for (const int64_t size : {lines.length, lines.count, batched ? int64_t{product.shape.batch} : 1})
    map.add_sizes(size);
  for (const int64_t stride : {lines.pitch, batched ? lines.batch_stride : lines.pitch})
    map.add_strides_bytes(stride * 2);
  for (const int size : {box_length, box_lines, 1}) map.add_box(size);
  map.set_swizzle_bytes(box_length * 2);
  return argument;
}

}  // namespace

Guesses HopperGuesses(const Product& product, const v1::Environment& gpu) {
  const StatusOr<Operands> operands = OperandsOf(product, gpu);
  if (!operands.ok()) return {};

  // The estimate knows nothing of stages or of the order of tiles. Their variants follow the
  // plain choice at a distance, so that the first guesses differ in what matters most.
  Guesses guesses;
  for (const Choice& plain : PlainChoices()) {
    if (!CheckChoice(plain, *operands).ok() || IsOversized(product.shape, plain, *operands))
      continue;
    const double cycles = EstimateCycles(product.shape, plain, gpu);
    guesses.push_back({StrategyOf(plain), cycles});
    const auto vary = [&](int Schedule::* field, int value) {
      Choice variant = plain;
      variant.schedule.*field = value;
      guesses.push_back({StrategyOf(variant), cycles * 1.02});
    };
    if (plain.schedule.stages > 4)
      vary(&Schedule::stages, std::max(plain.schedule.stages * 2 / 3, 4));
    const Schedule work = WorkOf(product.shape, plain);
    if (Waves(work, gpu) == 1) continue;  // Every tile runs at once, in any order.
    if (work.rows > 4) vary(&Schedule::group, 4);
    if (work.rows > 8) vary(&Schedule::group, 16);
  }
  std::ranges::stable_sort(guesses, {}, &Guess::cost);
  return guesses;
}

StatusOr<v1::Plan> PlanHopper(const Product& product, const v1::Environment& gpu,
                              const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const Operands operands, OperandsOf(product, gpu));
  const Choice choice = ChoiceOf(strategy);
  HONE_RETURN_IF_ERROR(CheckChoice(choice, operands));
  const Geometry& g = choice.shape;
  const Schedule work = WorkOf(product.shape, choice);

  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("kernels/families/matmul/hopper.cu");
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["ELEMENT"] = ElementName(product.dtype);
  constants["MAJOR_A"] = operands.a_along_k() ? "kK" : "kMn";
  constants["MAJOR_B"] = operands.b_along_k() ? "kK" : "kMn";
  constants["GEOMETRY"] = fmt::format("{},{},{}", g.tile_m, g.tile_n, g.consumers);
  kernel.set_function("hone_matmul_hopper");
  // The fewest clusters that need no more waves: the others would only draw power.
  kernel.mutable_grid()->set_x(CeilDiv(Units(work), Waves(work, gpu)) * work.cluster_blocks());
  kernel.mutable_block()->set_x(g.threads());
  kernel.set_cluster_blocks(work.cluster_blocks());
  kernel.set_shared_bytes(g.shared_bytes(work.stages));

  // The boxes are those of TiledLoader and StoreEpilogue.
  const int a_lines = (operands.a_along_k() ? g.tile_m : kTileK) / work.cluster_n;
  const int b_lines = (operands.b_along_k() ? g.tile_n : kTileK) / work.cluster_m;
  return KernelPlan(std::move(kernel), MapArgument(product, operands.a, 64, a_lines),
                    MapArgument(product, operands.b, 64, b_lines),
                    MapArgument(product, operands.c, g.store_columns(), kWarpRows),
                    ScalarArgument(work), ScalarArgument(int{operands.a.batch_stride != 0}),
                    ScalarArgument(int{operands.b.batch_stride != 0}));
}

}  // namespace hone::matmul
