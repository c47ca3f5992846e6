// Which choices of the portable main loop are worth trying.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "kernels/families/common/parameters.h"
#include "kernels/families/matmul/estimate.h"
#include "kernels/families/matmul/portable_choice.h"
#include "kernels/families/matmul/strategies.h"

namespace hone::matmul {
namespace {

using portable::Reading;
using portable::Transfer;

// Instructions that a block's warps issue to fill one stage.
double IssuesOf(const Reading& reading, const Lines& lines) {
  if (reading.transfer == Transfer::kTma) return 8;
  double each = reading.transfer == Transfer::kAsync ? 5 : 10;
  if (reading.vector_bytes < 16) each *= 2;  // These pass through L1.
  if (reading.transfer == Transfer::kPlain && std::cmp_less(lines.grain, reading.vector_bytes))
    each += 2.0 * reading.vector_bytes;
  return each * reading.tasks() * reading.busy_warps();
}

double EstimateUs(const PortableChoice& c, const PortableOperands& operands,
                  const v1::Environment& gpu) {
  const PortableLaunch launch = PortableLaunchOf(c, operands);
  const Shape& s = operands.product.shape;
  const int warps = c.warps_m * c.warps_n;
  const int64_t blocks = s.batch * CeilDiv(s.m, c.tile_m) * CeilDiv(s.n, c.tile_n);
  const int64_t each = CeilDiv(blocks, gpu.processors());
  const auto resident = static_cast<double>(std::min<int64_t>(each, launch.resident));

  // Cycles of an SM for one stage.
  const double k_bytes = c.tile_k * operands.staged_bytes();
  const bool by_fma = operands.staged_bytes() == 4 && !operands.product.tf32;
  const double arithmetic =
      c.tile_m * c.tile_n * k_bytes / (by_fma ? 400 : 2900) * std::max(4 / (warps * resident), 1.0);
  const auto traffic = [&](int extent, bool along_k, int readers) {
    // Where ldmatrix cannot transpose, each element takes a load of its own.
    const double gathering =
        along_k || operands.staged_bytes() == 2 ? 1 : 8.0 / operands.staged_bytes();
    return extent * (readers * gathering + 16.0 / c.vector) * k_bytes / 128;
  };
  const double shared = traffic(c.tile_m, operands.a.are_rows, c.warps_n) +
                        traffic(c.tile_n, !operands.b.are_rows, c.warps_m);
  const double l2 = (c.tile_m + c.tile_n) * k_bytes / 40;
  const double issue = (IssuesOf(launch.a, operands.a) + IssuesOf(launch.b, operands.b)) / 4;
  const double latency = 1000 / resident;
  const bool plain = launch.a.transfer == Transfer::kPlain || launch.b.transfer == Transfer::kPlain;
  const double stage = Slowest({arithmetic, shared, l2, latency / (c.stages - 1)}) +
                       (plain ? latency + issue : issue / 2) + 60 / resident;

  const double tile =
      std::ceil(static_cast<double>(s.k) / c.tile_k) * stage + c.tile_m * c.tile_n / 16.0;
  const double on_chip = static_cast<double>(each) * tile / kCyclesPerUs;
  return kLaunchUs + 1 + Slowest({on_chip, MemoryUs(operands.product)});
}

std::vector<PortableChoice> Blocks(const PortableOperands& operands) {
  const Shape& s = operands.product.shape;
  const int size = operands.staged_bytes();
  std::vector<PortableChoice> all =
      Vary<PortableChoice>({{}}, &PortableChoice::tile_m, {32, 64, 128, 256});
  all = Vary(all, &PortableChoice::tile_n, {32, 64, 128, 256});
  all = Vary(all, &PortableChoice::warps_m, {1, 2, 4});
  all = Vary(all, &PortableChoice::warps_n, {1, 2, 4});
  std::erase_if(all, [&](const PortableChoice& c) {
    const int warp_m = c.tile_m / c.warps_m;
    const int warp_n = c.tile_n / c.warps_n;
    return !IsOneOf(c.warps_m * c.warps_n, {4, 8}) ||
           std::max(warp_m, warp_n) > 2 * std::min(warp_m, warp_n) || warp_m * warp_n > 4096 ||
           c.tile_m / 2 >= std::max<int64_t>(s.m, 17) || c.tile_n / 2 >= std::max<int64_t>(s.n, 17);
  });
  all = Vary(all, &PortableChoice::tile_k, {64 / size, 128 / size});
  return Vary(all, &PortableChoice::stages, {2, 3, 4});
}

// The same block with another transfer. A factor that cannot use it is loaded plainly.
PortableChoice WithTransfer(PortableChoice c, Transfer transfer, const PortableOperands& operands) {
  const auto or_plain = [&](const Lines& lines) {
    return static_cast<int>(lines.alignment < c.vector ? Transfer::kPlain : transfer);
  };
  c.transfer_a = or_plain(operands.a);
  if (operands.product.window_bytes)
    c.transfer_a = std::min(c.transfer_a, static_cast<int>(Transfer::kAsync));
  c.transfer_b = or_plain(operands.b);
  return c;
}

// How a block can read its factors. Each comes once.
std::vector<PortableChoice> Readings(const PortableChoice& block,
                                     const PortableOperands& operands) {
  std::vector<PortableChoice> all;
  for (const PortableChoice& c : Vary({block}, &PortableChoice::vector, {16, 8, 4})) {
    // Plain loads wait in registers, so a third stage would hold nothing of use.
    if (c.stages == 2) all.push_back(WithTransfer(c, Transfer::kPlain, operands));
    if (std::max(operands.a.alignment, operands.b.alignment) < c.vector) continue;
    all.push_back(WithTransfer(c, Transfer::kAsync, operands));
    if (c.vector == 16) all.push_back(WithTransfer(c, Transfer::kTma, operands));
  }
  return all;
}

}  // namespace

Guesses PortableGuesses(const Product& product, const v1::Environment& gpu, size_t count) {
  const StatusOr<PortableOperands> operands = PortableOperandsOf(product, gpu);
  if (!operands.ok()) return {};
  std::vector<std::pair<double, PortableChoice>> priced;
  for (const PortableChoice& block : Blocks(*operands)) {
    for (const PortableChoice& choice : Readings(block, *operands)) {
      if (PortableRefusal(choice, *operands) != nullptr) continue;
      const double time_us = EstimateUs(choice, *operands, gpu);
      priced.emplace_back(time_us, choice);

      // The estimate knows nothing of these, so they follow at a distance.
      const auto vary = [&](int PortableChoice::* field, int value) {
        PortableChoice variant = choice;
        variant.*field = value;
        if (PortableRefusal(variant, *operands) == nullptr)
          priced.emplace_back(time_us * 1.03, variant);
      };
      vary(&PortableChoice::interleaved, 0);
      if (std::min(choice.transfer_a, choice.transfer_b) == static_cast<int>(Transfer::kTma))
        continue;
      vary(&PortableChoice::loading, static_cast<int>(portable::Loading::kStrided));
      vary(&PortableChoice::loading, static_cast<int>(portable::Loading::kTilewise));
      vary(&PortableChoice::swizzled, 0);
      vary(&PortableChoice::precomputed, 0);
    }
  }
  return Cheapest(std::move(priced), count, std::mem_fn(&PortableChoice::ToStrategy));
}

}  // namespace hone::matmul
