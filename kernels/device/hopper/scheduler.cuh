// Which block does what.
#pragma once

#include "kernels/device/hopper/geometry.h"
#include "kernels/device/prelude.cuh"

namespace hone::hopper {

// The blocks of a cluster that need the same tile of an operand. Each fetches a part for all.
struct Sharing {
  int parts;
  int part;  // This block's.
  u16 blocks;
};

// A block's place in its cluster. Ranks run along m, then n, then k.
struct Seat {
  u32 cluster, clusters;
  u32 rank;
  int m, n, k;

  explicit Seat(const Schedule& work) {
    asm("mov.u32 %0, %%clusterid.x; mov.u32 %1, %%nclusterid.x; mov.u32 %2, %%cluster_ctarank;"
        : "=r"(cluster), "=r"(clusters), "=r"(rank));
    // For 1, 2 and 4, a half is the logarithm.
    m = rank & (work.cluster_m - 1);
    n = rank >> work.cluster_m / 2 & (work.cluster_n - 1);
    k = rank >> (work.cluster_m / 2 + work.cluster_n / 2);
  }

  Sharing SharingOfA(const Schedule& work) const {
    const u32 row = (work.cluster_m == 1   ? 0xff
                     : work.cluster_m == 2 ? 0x55
                                           : 0x11) &
                    ((1 << work.sharers()) - 1);
    return {work.cluster_n, n, static_cast<u16>(row << (k * work.sharers() + m))};
  }
  Sharing SharingOfB(const Schedule& work) const {
    return {work.cluster_m, m, static_cast<u16>(((1 << work.cluster_m) - 1) << (rank - m))};
  }
};

// Some steps of k for one tile, whose corner is in elements.
struct Piece {
  Tile tile;
  int unit;
  int begin;
  int end;
};

// Calls visit(piece) for each piece of this block. Clusters take whole units in turn.
//
// A run of streamed steps is walked backwards. So the sums that another cluster needs are made
// first, and a cluster waits only for those that were started before it.
template <Geometry kShape, typename Visit>
__forceinline__ void ForEachPiece(const Schedule& work, const Seat& seat, const Visit& visit) {
  const auto piece = [&](int unit, int begin, int end) {
    const Tile at = work.units[unit];
    return Piece{.tile = {.row = (at.row * work.cluster_m + seat.m) * kShape.tile_m,
                          .column = (at.column * work.cluster_n + seat.n) * kShape.tile_n,
                          .batch = at.batch},
                 .unit = unit,
                 .begin = begin,
                 .end = end};
  };
  if constexpr (kShape.split == Split::kCluster) {
    const u32 steps = work.k_tiles;
    visit(piece(seat.cluster, seat.k * steps / work.cluster_k,
                (seat.k + 1) * steps / work.cluster_k));
  } else if constexpr (kShape.split == Split::kStream) {
    const int first = seat.cluster * work.share;
    int last = min(first + work.share, work.streamed * work.k_tiles);
    for (u32 next = work.streamed + seat.cluster; last > first || next < work.units.size();) {
      int unit = next;
      int begin = 0;
      int end = work.k_tiles;
      if (last > first) {
        unit = static_cast<u32>(last - 1) / work.k_tiles;
        begin = max(first - unit * work.k_tiles, 0);
        end = last - unit * work.k_tiles;
        last -= end - begin;
      } else {
        next += seat.clusters;
      }
      visit(piece(unit, begin, end));
    }
  } else {
    for (u32 unit = seat.cluster; unit < work.units.size(); unit += seat.clusters)
      visit(piece(unit, 0, work.k_tiles));
  }
}

}  // namespace hone::hopper
