// Which choices of the Hopper main loop are worth trying.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "kernels/families/matmul/hopper_choice.h"
#include "kernels/families/matmul/parameters.h"
#include "kernels/families/matmul/strategies.h"
#include "tuning/tensor.h"

namespace hone::matmul {
namespace {

using hopper::kSwizzleBytes;
using hopper::kWgmmaRows;

constexpr int kMostSwappedRows = 128;  // A transposed output is stored an element at a time.

double EstimateUs(const HopperLaunch& launch, const HopperOperands& operands,
                  const v1::Environment& gpu) {
  const auto& [g, work, clusters] = launch;
  const Shape& s = operands.product.shape;
  const double m = g.tile_m;
  const double n = g.tile_n;
  const double tensor = m * n / 32;
  const double shared = m / kWgmmaRows * (kWgmmaRows + n);
  const double l2 = (m / work.cluster_n + n / work.cluster_m) * kSwizzleBytes / 36;
  const double step = std::max({tensor, shared, l2, 1500.0 / work.stages}) + 0.1 * (shared + l2);
  const double epilogue = (g.ping_pong ? 0.3 : 1) * (300 + m * n / 16 / g.consumers);
  const auto at_once = ClustersAtOnce(work.cluster_blocks(), gpu);
  const auto waves = static_cast<double>(CeilDiv(work.units.size() - work.streamed, at_once));
  double on_chip = waves * (std::ceil(1.0 * work.k_tiles / work.cluster_k) * step + epilogue);
  if (work.streamed > 0)
    on_chip += work.share * step + epilogue + 2000 + m * n / 16 * (1 + std::ceil(1.0 * work.k_tiles / work.share));
  if (work.cluster_k > 1) on_chip += 300 + m * n / 16;
  on_chip /= kCyclesPerUs;
  const double memory = static_cast<double>(s.batch * (s.m + s.n)) * static_cast<double>(s.k) *
                        ElementBytes(operands.product.a.dtype) / kMemoryBytesPerUs;
  return kLaunchUs + (work.cluster_blocks() > 1 ? 0.3 : 0) + std::max(on_chip, memory) + 0.1 * std::min(on_chip, memory);
}

std::vector<HopperChoice> Tiles(int swap) {
  std::vector<HopperChoice> tiles;
  for (const auto& [tile_m, consumers, ping_pong] :
       {std::tuple(64, 1, 0), {128, 1, 0}, {128, 2, 0}, {256, 2, 0}, {64, 2, 1}, {128, 2, 1}}) {
    for (int tile_n = 8; tile_n <= 256; tile_n = tile_n / 16 * 16 + 16)
      tiles.push_back({swap, tile_m, tile_n, consumers, ping_pong});
  }
  return tiles;
}

// The ways for blocks to work together on a tile.
std::vector<HopperChoice> Teams(const HopperChoice& tile) {
  std::vector<HopperChoice> teams = Vary({tile}, &HopperChoice::cluster_k, {1, 2, 3, 4, 6, 8});
  std::ranges::copy(Vary({tile}, &HopperChoice::stream_k, {1, 2}), std::back_inserter(teams));
  return Vary(Vary(teams, &HopperChoice::cluster_m, {1, 2, 4}), &HopperChoice::cluster_n, {1, 2, 4});
}

// Whether a smaller tile or cluster would cover the matrix just as well.
bool IsOversized(const HopperChoice& c, const HopperOperands& operands) {
  const Shape& s = operands.product.shape;
  const int64_t width = operands.b_along_k() ? (s.n <= 8 ? 8 : 16) : 64;
  return c.tile_m * c.cluster_m / 2 >= RoundUp(s.m, kWgmmaRows) || c.tile_n > RoundUp(s.n, width) ||
         c.tile_n * (c.cluster_n / 2) >= s.n;
}

// Whether what the choice adds to a plain one can have no effect, or none that pays.
bool IsPointless(const HopperChoice& c, const HopperLaunch& launch, const v1::Environment& gpu) {
  const hopper::Schedule& work = launch.work;
  const int64_t at_once = ClustersAtOnce(work.cluster_blocks(), gpu);
  if (c.ping_pong != 0) return work.units.size() <= at_once;
  if (c.cluster_k > 1) return work.units.size() > 2 * at_once;
  if (c.stream_k == 0) return false;
  return work.units.size() % at_once == 0 || work.share < 4 ||
         (c.stream_k == 2 && work.units.size() < at_once);
}

using PricedHopper = std::vector<std::pair<double, HopperChoice>>;

// Adds the choice with as many stages as fit, but no more than a block has steps.
void Price(HopperChoice choice, const HopperOperands& operands, const v1::Environment& gpu,
           PricedHopper& priced) {
  choice.stages = kHopperStages;
  if (HopperRefusal(choice, operands) != nullptr || IsOversized(choice, operands)) return;
  HopperLaunch launch = HopperLaunchOf(choice, operands, gpu);
  if (IsPointless(choice, launch, gpu)) return;
  hopper::Schedule& work = launch.work;
  while (work.stages >= 3 && launch.shape.shared_bytes(work) > kHopperSharedBytes) --work.stages;
  if (work.stages < 3) return;
  choice.stages = work.stages;
  const double time_us = EstimateUs(launch, operands, gpu);
  priced.emplace_back(time_us, choice);

  // The estimate knows little of these. They follow the plain choice at a distance, so that the
  // first guesses differ in what matters most.
  const auto vary = [&](int HopperChoice::* field, int value) {
    priced.emplace_back(time_us * 1.02, choice).second.*field = value;
  };
  if (work.stages > 4) vary(&HopperChoice::stages, std::max(work.stages * 2 / 3, 4));
  if (work.stages > 8) vary(&HopperChoice::stages, std::max(work.stages / 3, 4));
  if (launch.shape.store != Store::kDirect && choice.tile_m * choice.tile_n <= 4096) vary(&HopperChoice::direct, 1);
  if (work.units.size() <= launch.clusters) return;  // Every tile runs at once, in any order.
  if (work.units.rows > 4) vary(&HopperChoice::group, 4);
  if (work.units.rows > 8) vary(&HopperChoice::group, 16);
}

}  // namespace

Guesses HopperGuesses(const Product& product, const v1::Environment& gpu, size_t count) {
  PricedHopper priced;
  for (const int swap : {0, 1}) {
    const StatusOr<HopperOperands> operands = HopperOperandsOf(product, gpu, swap != 0);
    if (!operands.ok() || (swap != 0 && product.shape.m > kMostSwappedRows)) continue;
    for (const HopperChoice& tile : Tiles(swap)) {
      if (IsOversized(tile, *operands)) continue;
      for (const HopperChoice& choice : Teams(tile)) Price(choice, *operands, gpu, priced);
    }
  }
  return Cheapest(std::move(priced), count, std::mem_fn(&HopperChoice::ToStrategy));
}

}  // namespace hone::matmul
