// Which choices of the Hopper main loop are worth trying.
#include <algorithm>
#include <ranges>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/product/gpu/hopper.h"

namespace hone::kernels::product {
namespace {

using hopper::kWgmmaRows;

constexpr int kMostFewRows = 32;       // Unswapped, most of each instruction would be wasted.
constexpr int kMostSwappedRows = 128;  // A transposed output is stored an element at a time.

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
void Price(HopperChoice choice, const HopperOperands& operands, const Hardware& gpu, bool all,
           PricedHopper& priced) {
  choice.stages = kHopperStages;
  if (HopperRefusal(choice, operands) != nullptr || IsOversized(choice, operands)) return;
  HopperLaunch launch = HopperLaunchOf(choice, operands, gpu.environment());
  if (IsPointless(choice, launch)) return;
  hopper::Schedule& work = launch.work;
  while (work.stages >= 3 && launch.shape.shared_bytes(work) > kHopperSharedBytes) --work.stages;
  if (work.stages < 3) return;
  std::map<double, int> stages;  // By their estimates.
  for (const int count : {work.stages, 12, 8, 6, 4}) {
    work.stages = std::min(work.stages, count);
    stages.emplace(EstimateUs(launch, operands, gpu), work.stages);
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

Guesses HopperGuesses(const Job& job, const Hardware& gpu, size_t count) {
  const Shape& s = job.product.shape;
  const bool must_swap = s.m <= kMostFewRows && s.n > s.m && job.transposes();
  PricedHopper priced;
  for (const int swap : {0, 1}) {
    const StatusOr<HopperOperands> operands = HopperOperandsOf(job, gpu.environment(), swap != 0);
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

}  // namespace hone::kernels::product
