// Which block does what.
#pragma once

#include "kernels/device/hopper/geometry.h"
#include "kernels/device/parts.cuh"

namespace hone::kernels::hopper {

// The blocks of a cluster that need the same tile of an operand. Each fetches a part for all.
struct Sharing {
  u32 parts;
  u32 part;  // This block's.
  u16 blocks;
};

// A block's place in its cluster. Ranks run along m, then n, then k.
struct ClusterPlace {
  u32 cluster;
  u32 rank;
  u32 m, n, k;

  explicit ClusterPlace(const Schedule& work)
      : cluster(blockIdx.x / work.cluster_blocks), rank(blockIdx.x % work.cluster_blocks) {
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

// Walks the pieces of this block, of which there is at least one. Clusters take whole units in
// turn.
//
// A run of streamed steps is walked backwards. So the sums that another cluster needs are made
// first, and a cluster waits only for those that were started before it.
template <Geometry kShape, typename Scheduler>
class Pieces {
  static_assert(SchedulesTiles<Scheduler>, "the scheduler needs Tile operator()(planned, index)");

 public:
  __forceinline__ Pieces(const Schedule& work, const Scheduler& scheduler,
                         const ClusterPlace& place)
      : work_(work), scheduler_(scheduler), place_(place), next_(place.cluster) {
    if constexpr (kShape.split == Split::kStream) {
      next_ += work.streamed;
      streamed_end_ = min(streamed_begin() + work.share, work.streamed * work.k_tiles);
    }
    Take();
  }

  const Piece& current() const { return piece_; }

  // False if there is no other.
  __forceinline__ bool Next() {
    if (kShape.split == Split::kCluster || (!IsStreaming() && next_ >= work_.units.size))
      return false;
    Take();
    return true;
  }

 private:
  int streamed_begin() const { return place_.cluster * work_.share; }
  bool IsStreaming() const {
    return kShape.split == Split::kStream && streamed_end_ > streamed_begin();
  }

  __forceinline__ void Take() {
    piece_ = {.unit = static_cast<int>(next_), .begin = 0, .end = work_.k_tiles};
    if constexpr (kShape.split == Split::kCluster) {
      piece_.begin = place_.k * work_.k_tiles / work_.cluster_k;
      piece_.end = (place_.k + 1) * work_.k_tiles / work_.cluster_k;
    } else if (IsStreaming()) {
      piece_.unit = static_cast<u32>(streamed_end_ - 1) / work_.k_tiles;
      piece_.begin = max(streamed_begin() - piece_.unit * work_.k_tiles, 0);
      piece_.end = streamed_end_ - piece_.unit * work_.k_tiles;
      streamed_end_ -= piece_.end - piece_.begin;
    } else {
      next_ += work_.clusters;
    }
    const Tile at = scheduler_(work_.units, piece_.unit);
    piece_.tile = {
        .row = static_cast<int>(at.row * work_.cluster_m + place_.m) * kShape.tile_m,
        .column = static_cast<int>(at.column * work_.cluster_n + place_.n) * kShape.tile_n,
        .batch = at.batch};
  }

  const Schedule& work_;
  const Scheduler& scheduler_;
  const ClusterPlace& place_;
  u32 next_;
  int streamed_end_ = 0;
  Piece piece_;
};

}  // namespace hone::kernels::hopper
