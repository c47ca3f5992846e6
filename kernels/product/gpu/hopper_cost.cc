// How long a launch of the Hopper main loop takes. The constants are fitted to some thousands of
// timings on an H100.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "kernels/product/gpu/hopper.h"
#include "kernels/product/gpu/traffic.h"

namespace hone::kernels::product {
namespace {

// A step of k waits for the slowest of these.
constexpr Fitted kWgmmaNs{0.018};   // For each sum.
constexpr Fitted kSharedNs{0.5};    // For each line that wgmma reads from shared memory.
constexpr Fitted kL2Ns{0.013};      // For each request of any block.
constexpr Fitted kLatencyNs{1240};  // Of a load. The stages divide it.
constexpr Fitted kBarriersNs{130};

constexpr Fitted kLineNs{0.045};    // Traffic also costs clock speed.
constexpr Fitted kStraddling{1.8};  // Requests for a line that straddles two of L2's.
// Even with no cluster, neighbours along m that ask for the same B at once are mostly served as
// one.
constexpr Fitted kNeighbours{3};

// An epilogue takes the first, and one or two of the others for each thousand sums.
constexpr Fitted kEpilogueUs{0.05};
constexpr Fitted kStoreUs{0.095};
constexpr Fitted kTmaStoreUs{0.049};
constexpr Fitted kBoxUs{0.021};  // A narrow box takes about as long as a wide one.

// The share of an epilogue that the next tile does not hide. Ping-pong hides most of it, as far as
// that tile's steps last.
constexpr Fitted kTmaExposed{0.72};
constexpr Fitted kPingPongExposed{0.22};
constexpr Fitted kOutlasting{0.55};

// These come before the first byte or after the last, with nothing to hide them.
constexpr Fitted kClusterUs{0.3};
constexpr Fitted kQueuedLineUs{0.0005};
constexpr Fitted kGatherUs{0.35};  // In a cluster; and for each thousand sums:
constexpr Fitted kGatherSumsUs{0.1};
constexpr Fitted kStreamUs{1.6};  // Through the workspace; and for each thousand sums:
constexpr Fitted kStreamBlockUs{0.0022};
constexpr Fitted kStreamShareUs{0.021};

double StepUs(const HopperLaunch& launch, const HopperOperands& operands, double blocks,
              const Hardware& gpu) {
  const auto& [g, work, at_once] = launch;
  const Shape& s = operands.product.shape;
  const double m = g.tile_m;
  const double n = g.tile_n;
  const double b_sharers =
      work.cluster_blocks.value == 1 && s.m > g.tile_m ? gpu[kNeighbours] : work.cluster_m;
  const double lines = std::min(m, static_cast<double>(s.m)) / work.cluster_n +
                       std::min(n, static_cast<double>(s.n)) / b_sharers;
  const double requests =
      lines * (std::min(operands.a.alignment, operands.b.alignment) < 128 ? gpu[kStraddling] : 1);
  const double slowest_ns =
      Slowest({gpu[kWgmmaNs] * gpu.wgmma() * m * n,
               gpu[kSharedNs] * m / hopper::kWgmmaRows * (hopper::kWgmmaRows + n),
               gpu[kL2Ns] * blocks * requests, gpu[kLatencyNs] / work.stages, gpu[kBarriersNs]});
  return (slowest_ns + gpu[kLineNs] * lines) / 1000;
}

}  // namespace

double EstimateUs(const HopperLaunch& launch, const HopperOperands& operands, const Hardware& gpu) {
  const auto& [g, work, at_once] = launch;
  const auto blocks =
      static_cast<double>(std::min<int64_t>(work.clusters, at_once) * work.cluster_blocks.value);
  const double step = StepUs(launch, operands, blocks, gpu);

  const double sums = g.tile_m * g.tile_n / 1000.0;
  const double boxes = 64.0 / BoxColumns(g.store, g.tile_n, g.output_bytes);
  const bool by_tma = g.store == StoreKind::kTma;
  const double epilogue =
      gpu[kEpilogueUs] + sums * (by_tma ? gpu[kTmaStoreUs] + gpu[kBoxUs] * boxes : gpu[kStoreUs]);
  double exposed = by_tma ? gpu[kTmaExposed] : 1;
  if (g.ping_pong)
    exposed =
        gpu[kPingPongExposed] + gpu[kOutlasting] * epilogue / (epilogue + work.k_tiles * step);

  const auto waves = static_cast<double>(CeilDiv(work.units.size - work.streamed, at_once));
  const double steps =
      waves * static_cast<double>(CeilDiv(work.k_tiles, work.cluster_k.value)) + work.share;
  const double pieces = waves + static_cast<double>(CeilDiv(work.share, work.k_tiles));
  const double on_chip = steps * step + (pieces - 1) * epilogue * exposed;

  const double queued = std::fmin(std::min(work.stages, work.k_tiles), steps);
  double tail = epilogue + gpu[kQueuedLineUs] * queued * (g.tile_m + g.tile_n);
  if (work.cluster_k.value > 1) tail += gpu[kGatherUs] + gpu[kGatherSumsUs] * sums;
  if (work.streamed > 0) {
    const auto shares = static_cast<double>(CeilDiv(work.k_tiles, work.share));
    tail += gpu[kStreamUs] + sums * (gpu[kStreamBlockUs] * blocks + gpu[kStreamShareUs] * shares);
  }
  return gpu.LaunchUs() + (work.cluster_blocks.value > 1 ? gpu[kClusterUs] : 0) +
         Slowest({on_chip * gpu.clock(), TrafficUs(operands.product, gpu)}) + tail * gpu.clock();
}

}  // namespace hone::kernels::product
