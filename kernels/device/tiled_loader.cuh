#pragma once

#include "kernels/device/scheduler.cuh"
#include "kernels/device/tma.cuh"
#include "kernels/device/wgmma.cuh"

namespace hone {

// The main loop's loader for an operand that is a plain matrix, or a batch of them.
//
// A tile covers kExtent of m or n. If both blocks of a cluster need the same tile, each fetches
// half of it for both: some of its rows if it is K-major, else some of its k.
template <Major kLayout, int kExtent>
struct TiledLoader {
  static_assert(kLayout == Major::kMn || kExtent % 16 == 0, "a half is whole swizzle periods");
  static_assert(kLayout == Major::kK || kExtent % 64 == 0, "an MN-major tile is whole boxes");

  static constexpr Major kMajor = kLayout;

  const TensorMap& map;
  int sharers;     // 1 or 2.
  int batch_step;  // 0 if one matrix serves the whole batch, else 1.

  void Prefetch() const { map.Prefetch(); }

  // `first` is the tile's first row of A, or its first column of B.
  void Load(SharedAddress to, Barrier full, int first, int k_tile, int batch) const {
    const int part = ClusterRank() & (sharers - 1);
    if constexpr (kMajor == Major::kK) {
      const int skipped = part * (kExtent / 2);
      map.Load(sharers, to + skipped * kSwizzleBytes, full, k_tile * kTileK, first + skipped,
               batch * batch_step);
    } else {
      const int skipped = part * (kTileK / 2);
#pragma unroll
      for (int box = 0; box < kExtent / 64; ++box) {
        map.Load(sharers, to + box * kBoxBytes + skipped * kSwizzleBytes, full, first + box * 64,
                 k_tile * kTileK + skipped, batch * batch_step);
      }
    }
  }
};

}  // namespace hone
