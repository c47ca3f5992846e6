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
  int group;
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
  const Geometry& g = choice.shape;
  const auto within = [](int value, int low, int high) { return value >= low && value <= high; };
  if (!within(g.consumers, 1, 2) || !within(g.tile_m, 64, 256) ||
      g.tile_m % (g.consumers * kWgmmaRows) != 0 || !within(g.tile_n, 16, 256) ||
      g.tile_n % 16 != 0 || !within(g.stages, 2, kMaxStages) || !within(g.cluster_m, 1, 2) ||
      !within(g.cluster_n, 1, 3 - g.cluster_m) || choice.group < 1) {
    return Ineligible("its parameters are out of range");
  }
  if (g.row_blocks() * g.tile_n / 2 > kMaxAccumulators)
    return Ineligible("its sums do not fit in registers");
  if (g.shared_bytes() > kSharedBytes) return Ineligible("its stages do not fit in shared memory");
  if (!operands.b_along_k() && g.tile_n % 64 != 0) {
    return Ineligible("a B that is contiguous along n loads in boxes of 64 columns");
  }
  return OkStatus();
}

Grid GridOf(const Shape& s, const Choice& choice) {
  const Geometry& g = choice.shape;
  const auto rows = static_cast<int>(CeilDiv(s.m, int64_t{g.tile_m} * g.cluster_m));
  return {.rows = rows,
          .columns = static_cast<int>(CeilDiv(s.n, int64_t{g.tile_n} * g.cluster_n)),
          .batch = static_cast<int>(s.batch),
          .k_tiles = static_cast<int>(CeilDiv(s.k, kTileK)),
          .group = std::min(choice.group, rows)};
}

int64_t Units(const Grid& grid) { return int64_t{grid.rows} * grid.columns * grid.batch; }

int64_t Waves(const Grid& grid, const Geometry& g, const v1::Environment& gpu) {
  return CeilDiv(Units(grid), std::max(gpu.processors() / g.cluster_blocks(), 1));
}

// A rough count of cycles, only good for putting guesses in order. In each step of k an SM needs
// the tensor cores (4096 products a cycle), shared memory (128 bytes) and L2 (about 40 bytes).
double EstimateCycles(const Shape& s, const Choice& choice, const v1::Environment& gpu) {
  const Geometry& g = choice.shape;
  const double m = g.tile_m;
  const double n = g.tile_n;
  const double tensor = m * n * kTileK / 4096;
  const double shared = m / kWgmmaRows * (kWgmmaRows + n) + m + n;
  const double l2 =
      (std::min(m, static_cast<double>(s.m)) / g.cluster_n + n / g.cluster_m) * kSwizzleBytes / 40;
  const double step = std::max({tensor, shared, l2}) + 0.1 * (shared + l2);
  const double epilogue = 300 + m * n / 16 / g.consumers;
  const double cluster_launch = g.cluster_blocks() > 1 ? 500 : 0;
  const Grid grid = GridOf(s, choice);
  return static_cast<double>(Waves(grid, g, gpu)) * (grid.k_tiles * step + epilogue) +
         cluster_launch;
}

// Every tile and cluster, each with as many stages as fit.
std::vector<Geometry> Geometries() {
  std::vector<Geometry> all;
  for (const auto& [tile_m, consumers] : {std::pair(64, 1), {128, 1}, {128, 2}, {256, 2}}) {
    for (int tile_n = 16; tile_n <= 256; tile_n += 16) {
      for (const auto& [cluster_m, cluster_n] : {std::pair(1, 1), {2, 1}, {1, 2}}) {
        Geometry g{tile_m, tile_n, consumers, kMaxStages, cluster_m, cluster_n};
        while (g.shared_bytes() > kSharedBytes) --g.stages;
        all.push_back(g);
      }
    }
  }
  return all;
}

// Whether a smaller tile or cluster would cover the matrix just as well.
bool IsOversized(const Shape& s, const Geometry& g, const Operands& operands) {
  return g.tile_m * g.cluster_m / 2 >= RoundUp(s.m, kWgmmaRows) ||
         g.tile_n > RoundUp(s.n, operands.b_along_k() ? 16 : 64) ||
         (g.cluster_n > 1 && g.tile_n >= s.n);
}

v1::Strategy StrategyOf(const Choice& choice) {
  const Geometry& g = choice.shape;
  return MakeStrategy(v1::STRATEGY_KIND_GPU, "hopper",
                      {{"tile_m", g.tile_m},
                       {"tile_n", g.tile_n},
                       {"consumers", g.consumers},
                       {"stages", g.stages},
                       {"cluster_m", g.cluster_m},
                       {"cluster_n", g.cluster_n},
                       {"group", choice.group}});
}

Choice ChoiceOf(const v1::Strategy& strategy) {
  const auto get = [&](const char* name) { return static_cast<int>(ParameterOf(strategy, name)); };
  return {.shape = {get("tile_m"), get("tile_n"), get("consumers"), get("stages"), get("cluster_m"),
                    get("cluster_n")},
          .group = get("group")};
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

Strategies HopperSpace(const Product& product, const v1::Environment& gpu) {
  const StatusOr<Operands> operands = OperandsOf(product, gpu);
  if (!operands.ok()) return {};

  // The estimate knows nothing of stages or of the order of tiles. Their variants follow the
  // plain choice at a distance, so that the first guesses differ in what matters most.
  std::vector<std::pair<double, Choice>> ranked;
  for (const Geometry& g : Geometries()) {
    const Choice plain{.shape = g, .group = 8};
    if (!CheckChoice(plain, *operands).ok() || IsOversized(product.shape, g, *operands)) continue;
    const double cycles = EstimateCycles(product.shape, plain, gpu);
    ranked.emplace_back(cycles, plain);
    if (g.stages > 4) {
      Choice shallow = plain;
      shallow.shape.stages = std::max(g.stages * 2 / 3, 4);
      ranked.emplace_back(cycles * 1.08, shallow);
    }
    const Grid grid = GridOf(product.shape, {.shape = g, .group = INT32_MAX});
    if (Waves(grid, g, gpu) == 1) continue;  // Every tile runs at once, in any order.
    if (grid.rows > 4) ranked.emplace_back(cycles * 1.04, Choice{.shape = g, .group = 4});
    if (grid.rows > 8) ranked.emplace_back(cycles * 1.04, Choice{.shape = g, .group = 16});
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Choice>::first);

  Strategies space;
  for (const auto& [cycles, choice] : ranked) space.push_back(StrategyOf(choice));
  return space;
}

StatusOr<v1::Plan> PlanHopper(const Product& product, const v1::Environment& gpu,
                              const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const Operands operands, OperandsOf(product, gpu));
  const Choice choice = ChoiceOf(strategy);
  HONE_RETURN_IF_ERROR(CheckChoice(choice, operands));
  const Geometry& g = choice.shape;
  const Grid grid = GridOf(product.shape, choice);

  v1::KernelStep kernel;
  kernel.mutable_module()->set_source("kernels/families/matmul/hopper.cu");
  auto& constants = *kernel.mutable_module()->mutable_constants();
  constants["ELEMENT"] = ElementName(product.dtype);
  constants["MAJOR_A"] = operands.a_along_k() ? "kK" : "kMn";
  constants["MAJOR_B"] = operands.b_along_k() ? "kK" : "kMn";
  constants["GEOMETRY"] = fmt::format("{},{},{},{},{},{}", g.tile_m, g.tile_n, g.consumers,
                                      g.stages, g.cluster_m, g.cluster_n);
  kernel.set_function("hone_matmul_hopper");
  // The fewest clusters that need no more waves: the others would only draw power.
  kernel.set_blocks(CeilDiv(Units(grid), Waves(grid, g, gpu)) * g.cluster_blocks());
  kernel.set_threads(g.threads());
  kernel.set_cluster_blocks(g.cluster_blocks());
  kernel.set_shared_bytes(g.shared_bytes());

  // The boxes are those of TiledLoader and StoreEpilogue.
  const int a_lines = (operands.a_along_k() ? g.tile_m : kTileK) / g.cluster_n;
  const int b_lines = (operands.b_along_k() ? g.tile_n : kTileK) / g.cluster_m;
  return KernelPlan(
      std::move(kernel),
      {MapArgument(product, operands.a, 64, a_lines), MapArgument(product, operands.b, 64, b_lines),
       MapArgument(product, operands.c, g.store_columns(), kWarpRows), ScalarArgument(grid),
       ScalarArgument(int{operands.a.batch_stride != 0}),
       ScalarArgument(int{operands.b.batch_stride != 0})});
}

}  // namespace hone::matmul
