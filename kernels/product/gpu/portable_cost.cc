// How long a launch of the portable main loop takes.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "kernels/product/gpu/portable.h"
#include "kernels/product/gpu/traffic.h"

namespace hone::kernels::product {
namespace {

using portable::Reading;
using portable::Transfer;

// What an SM does in a cycle.
constexpr Fitted kFmaBytes{400};  // Sums times bytes of k.
constexpr Fitted kMmaBytes{2900};
constexpr Fitted kL2Bytes{40};
constexpr Fitted kStoredSums{16};

constexpr Fitted kLatencyCycles{1000};  // Of a load.
constexpr Fitted kBarrierCycles{60};
constexpr Fitted kStartUs{1};

// Instructions that a block's warps issue to fill one stage.
double IssuesOf(const Reading& reading, const Lines& lines) {
  if (reading.transfer == Transfer::kTma) return 8;
  double each = reading.transfer == Transfer::kAsync ? 5 : 10;
  if (reading.vector_bytes < 16) each *= 2;  // These pass through L1.
  if (reading.transfer == Transfer::kPlain && std::cmp_less(lines.grain, reading.vector_bytes))
    each += 2.0 * reading.vector_bytes;
  return each * reading.tasks() * reading.busy_warps();
}

}  // namespace

double EstimateUs(const PortableChoice& c, const PortableOperands& operands, const Hardware& gpu) {
  const PortableLaunch launch = PortableLaunchOf(c, operands);
  const Shape& s = operands.product.shape;
  const int warps = c.warps_m * c.warps_n;
  const int64_t blocks = s.batch * CeilDiv(s.m, c.tile_m) * CeilDiv(s.n, c.tile_n);
  const int64_t each = CeilDiv(blocks, gpu.processors());
  const auto resident = static_cast<double>(std::min<int64_t>(each, launch.resident));

  // Cycles of an SM for one stage.
  const double k_bytes = c.tile_k * operands.staged_bytes();
  const bool by_fma = operands.staged_bytes() == 4 && !operands.product.tf32;
  const double arithmetic = c.tile_m * c.tile_n * k_bytes /
                            (by_fma ? gpu[kFmaBytes] : gpu[kMmaBytes]) *
                            std::max(4 / (warps * resident), 1.0);
  const auto traffic = [&](int extent, bool along_k, int readers) {
    // Where ldmatrix cannot transpose, each element takes a load of its own.
    const double gathering =
        along_k || operands.staged_bytes() == 2 ? 1 : 8.0 / operands.staged_bytes();
    return extent * (readers * gathering + 16.0 / c.vector) * k_bytes / 128;
  };
  const double shared = traffic(c.tile_m, operands.a.are_rows, c.warps_n) +
                        traffic(c.tile_n, !operands.b.are_rows, c.warps_m);
  const double l2 = (c.tile_m + c.tile_n) * k_bytes / gpu[kL2Bytes];
  const double issue = (IssuesOf(launch.a, operands.a) + IssuesOf(launch.b, operands.b)) / 4;
  const double latency = gpu[kLatencyCycles] / resident;
  const bool plain = launch.a.transfer == Transfer::kPlain || launch.b.transfer == Transfer::kPlain;
  const double stage = Slowest({arithmetic, shared, l2, latency / (c.stages - 1)}) +
                       (plain ? latency + issue : issue / 2) + gpu[kBarrierCycles] / resident;

  const double tile = std::ceil(static_cast<double>(s.k) / c.tile_k) * stage +
                      c.tile_m * c.tile_n / gpu[kStoredSums];
  const double on_chip = gpu.CyclesUs(static_cast<double>(each) * tile);
  return gpu.LaunchUs() + gpu[kStartUs] + Slowest({on_chip, TrafficUs(operands.product, gpu)});
}

}  // namespace hone::kernels::product
