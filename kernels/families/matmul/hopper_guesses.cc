// Which choices of the Hopper main loop are worth trying.
#include <algorithm>
#include <ranges>

#include "base/numbers.h"
#include "kernels/families/common/parameters.h"
#include "kernels/families/matmul/estimate.h"
#include "kernels/families/matmul/hopper_choice.h"
#include "kernels/families/matmul/strategies.h"

namespace hone::matmul {
namespace {

using hopper::kWgmmaRows;

constexpr int kMostFewRows = 32;       // Unswapped, most of each instruction would be wasted.
constexpr int kMostSwappedRows = 128;  // A transposed output is stored an element at a time.

// The constants are fitted to some thousands of timings on an H100.
double EstimateUs(const HopperLaunch& launch, const HopperOperands& operands) {
  const auto& [g, work, at_once] = launch;
  const Shape& s = operands.product.shape;
  const double m = g.tile_m;
  const double n = g.tile_n;
  const auto blocks =
      static_cast<double>(std::min<int64_t>(work.clusters, at_once) * work.cluster_blocks.value);

  // A step of k waits for the tensor cores, shared memory, L2, the latency that
  // its stages do not hide, or the barriers.
  // Even with no cluster, neighbours along m that ask for the same B at once are mostly served as
  // one.
  const double b_sharers = work.cluster_blocks.value == 1 && s.m > g.tile_m ? 3 : work.cluster_m;
  const double fetched_lines = std::min(m, static_cast<double>(s.m)) / work.cluster_n +
                               std::min(n, static_cast<double>(s.n)) / b_sharers;
  // Lines that straddle L2's take two requests each.
  const double requests =
      fetched_lines * (std::min(operands.a.alignment, operands.b.alignment) < 128 ? 1.8 : 1);
  const double step_ns = Slowest({0.018 * m * n, 0.5 * m / kWgmmaRows * (kWgmmaRows + n),
                                  0.013 * blocks * requests, 1240.0 / work.stages, 130});
  const double step = (step_ns + 0.045 * fetched_lines) / 1000;  // Traffic also costs clock speed.
  const double sums = m * n / 1000;
  // The copy engine takes about as long for a narrow box as for a wide one.
  const double boxes = 64.0 / BoxColumns(g.store, g.tile_n, g.output_bytes);
  const bool by_tma = g.store == StoreKind::kTma;
  const double epilogue = 0.05 + sums * (by_tma ? 0.049 + 0.021 * boxes : 0.095);
  const auto waves = static_cast<double>(CeilDiv(work.units.size - work.streamed, at_once));
  const double steps =
      waves * static_cast<double>(CeilDiv(work.k_tiles, work.cluster_k.value)) + work.share;
  const double pieces = waves + static_cast<double>(CeilDiv(work.share, work.k_tiles));
  // Its stores finish behind the next tile. Ping-pong hides more, as far as a tile's steps last.
  double exposed = by_tma ? 0.72 : 1;
  if (g.ping_pong) exposed = 0.22 + 0.55 * epilogue / (epilogue + work.k_tiles * step);
  const double on_chip = steps * step + (pieces - 1) * epilogue * exposed;

  // These come after the last byte has, with nothing to hide them.
  const int queued = std::min(work.stages, work.k_tiles);
  double tail = epilogue + 0.0005 * std::min<double>(queued, steps) * (m + n);
  if (work.cluster_k.value > 1) tail += 0.35 + 0.1 * sums;
  if (work.streamed > 0)
    tail += 1.6 + sums * (0.0022 * blocks +
                          0.021 * static_cast<double>(CeilDiv(work.k_tiles, work.share)));
  return kLaunchUs + (work.cluster_blocks.value > 1 ? 0.3 : 0) +
         Slowest({on_chip, MemoryUs(operands.product)}) + tail;
}

// Each is a module to compile, so of two that do alike only one is here.
std::vector<HopperChoice> Tiles(int swap, const Shape& s) {
  std::vector<HopperChoice> tiles;
  for (int n = 8; n <= 256; n = n / 16 * 16 + 16) {
    if (swap != 0 && n < std::min<int64_t>(s.m, 32)) continue;
    tiles.push_back({swap, 64, n, 1});
    tiles.push_back({swap, 128, n, n < 128 ? 1 : 2});
    if (swap != 0 || n >= 96 || n >= s.n) tiles.push_back({swap, 256, n, 2});
    // With one row of tiles, memory is the limit, and no epilogue is worth hiding.
    if (swap != 0 || s.m <= kWgmmaRows) continue;
    if (n % 64 == 0 || n >= s.n) tiles.push_back({swap, 64, n, 2, 1});
    if (n >= 96 || n >= s.n) tiles.push_back({swap, 128, n, 2, 1});
  }
  return tiles;
}

// The ways for blocks to work together on a tile.
std::vector<HopperChoice> Teams(const HopperChoice& tile) {
  std::vector<HopperChoice> teams = Vary({tile}, &HopperChoice::cluster_k, {1, 2, 3, 4, 8});
  std::ranges::copy(Vary({tile}, &HopperChoice::stream_k, {1, 2}), std::back_inserter(teams));
  return Vary(Vary(teams, &HopperChoice::cluster_m, {1, 2, 4}), &HopperChoice::cluster_n,
              {1, 2, 4});
}

// Whether a smaller tile or cluster would cover the matrix just as well.
bool IsOversized(const HopperChoice& c, const HopperOperands& operands) {
  const Shape& s = operands.product.shape;
  const int64_t narrowest = s.n <= 8 ? 8 : 16;
  const int64_t width = operands.b_along_k() ? narrowest : 64;
  return c.tile_m * c.cluster_m / 2 >= RoundUp(s.m, kWgmmaRows) || c.tile_n > RoundUp(s.n, width) ||
         int64_t{c.tile_n} * (c.cluster_n / 2) >= s.n;
}

// Whether what the choice adds to a plain one can have no effect, or none that pays.
bool IsPointless(const HopperChoice& c, const HopperLaunch& launch) {
  const hopper::Schedule& work = launch.work;
  const int64_t at_once = launch.at_once;
  const int64_t units = work.units.size;
  if (c.ping_pong != 0) return units <= at_once;
  if (c.cluster_k > 1) return units > 2 * at_once;
  if (c.stream_k == 0) return false;
  return units % at_once == 0 || work.share < 4 || (c.stream_k == 2 && units < at_once);
}

using PricedHopper = std::vector<std::pair<double, HopperChoice>>;

// Adds the choice with its likeliest number of stages, and the likely variants or `all`.
void Price(HopperChoice choice, const HopperOperands& operands, const v1::Environment& gpu,
           bool all, PricedHopper& priced) {
  choice.stages = kHopperStages;
  if (HopperRefusal(choice, operands) != nullptr || IsOversized(choice, operands)) return;
  HopperLaunch launch = HopperLaunchOf(choice, operands, gpu);
  if (IsPointless(choice, launch)) return;
  hopper::Schedule& work = launch.work;
  while (work.stages >= 3 && launch.shape.shared_bytes(work) > kHopperSharedBytes) --work.stages;
  if (work.stages < 3) return;
  std::map<double, int> stages;  // By their estimates.
  for (const int count : {work.stages, 12, 8, 6, 4}) {
    work.stages = std::min(work.stages, count);
    stages.emplace(EstimateUs(launch, operands), work.stages);
  }
  const double time_us = stages.begin()->first;
  choice.stages = stages.begin()->second;
  priced.emplace_back(time_us, choice);

  // These follow at a distance, so that the first guesses differ in what matters most.
  const auto vary = [&](int HopperChoice::* field, int value) {
    priced.emplace_back(time_us * 1.02, choice).second.*field = value;
  };
  for (const auto& [other_us, count] : stages) {
    if (count != choice.stages && (all || other_us < 1.05 * time_us))
      vary(&HopperChoice::stages, count);
  }
  if (std::cmp_less_equal(work.units.size, launch.at_once) || work.units.columns == 1)
    return;  // Any order is as good.
  const u32 rows = work.units.matrix.value / work.units.columns;
  if (rows > 4) vary(&HopperChoice::group, 4);
  if (rows > 8) vary(&HopperChoice::group, 16);
}

// Keeps the many near-equal teams of one tile from crowding out other tiles. The first is the tile
// with no cluster, which stays close: how much L2 minds its traffic is the least certain estimate.
PricedHopper SpacedOut(PricedHopper priced) {
  if (priced.empty()) return priced;
  const double best = std::ranges::min(std::views::keys(priced));
  if (priced.front().first < 1.3 * best)
    priced.front().first = std::min(priced.front().first, 1.005 * best);
  std::ranges::stable_sort(priced, {}, &PricedHopper::value_type::first);
  for (double least = best; double& time_us : std::views::keys(priced)) {
    time_us = std::max(time_us, least);
    least += 0.007 * best;
  }
  return priced;
}

}  // namespace

// Zero if it cannot serve.
double HopperUs(const Product& product, const v1::Environment& gpu, const v1::Strategy& strategy) {
  const HopperChoice choice = HopperChoice::Of(strategy);
  const StatusOr<HopperOperands> operands = HopperOperandsOf(product, gpu, choice.swap != 0);
  if (!operands.ok() || HopperRefusal(choice, *operands) != nullptr) return 0;
  return EstimateUs(HopperLaunchOf(choice, *operands, gpu), *operands);
}

Guesses HopperGuesses(const Product& product, const v1::Environment& gpu, size_t count) {
  const Shape& s = product.shape;
  const bool must_swap = s.m <= kMostFewRows && s.n > s.m && !product.window_bytes;
  PricedHopper priced;
  for (const int swap : {0, 1}) {
    const StatusOr<HopperOperands> operands = HopperOperandsOf(product, gpu, swap != 0);
    if (!operands.ok() || (swap != 0 ? s.m > kMostSwappedRows : must_swap)) continue;
    for (const HopperChoice& tile : Tiles(swap, s)) {
      if (IsOversized(tile, *operands)) continue;
      PricedHopper of_tile;
      for (const HopperChoice& choice : Teams(tile))
        Price(choice, *operands, gpu, count == SIZE_MAX, of_tile);
      std::ranges::copy(SpacedOut(std::move(of_tile)), std::back_inserter(priced));
    }
  }
  return Cheapest(std::move(priced), count, std::mem_fn(&HopperChoice::ToStrategy));
}

}  // namespace hone::matmul
