// Which choices of the portable main loop are worth trying.
#include <algorithm>

#include "base/numbers.h"
#include "kernels/common/parameters.h"
#include "kernels/product/gpu/portable.h"

namespace hone::kernels::product {
namespace {

using portable::Transfer;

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

// The same block with another transfer. A factor that cannot use it gets the best that it can.
PortableChoice WithTransfer(PortableChoice c, Transfer transfer, const PortableOperands& operands) {
  const auto nearest = [&](const Lines& lines, bool own) {
    if (lines.alignment < c.vector) return Transfer::kPlain;
    return own ? std::min(transfer, Transfer::kAsync) : transfer;
  };
  c.transfer_a = static_cast<int>(nearest(operands.a, operands.own_a));
  c.transfer_b = static_cast<int>(nearest(operands.b, operands.own_b));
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

Guesses PortableGuesses(const Job& job, const Hardware& gpu, size_t count) {
  const StatusOr<PortableOperands> operands = PortableOperandsOf(job, gpu.environment());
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

}  // namespace hone::kernels::product
