#pragma once

#include "kernels/device/scheduler.cuh"
#include "kernels/device/tma.cuh"
#include "kernels/device/wgmma.cuh"

namespace hone {

// The main loop's loader for an operand that is a plain matrix, or a batch of them.
//
// A tile covers kExtent of m or n. The kSharers blocks of a cluster that need the same tile each
// fetch a part of it for all: some of its rows if it is K-major, else some of its k.
template <Major kLayout, int kExtent, int kSharers>
struct TiledLoader {
  static_assert(kLayout == Major::kMn || kExtent / kSharers % 8 == 0,
                "a part is whole swizzle periods");
  static_assert(kLayout == Major::kK || kExtent % 64 == 0, "an MN-major tile is whole boxes");

  static constexpr Major kMajor = kLayout;

  const TensorMap& map;
  int batch_step;  // 0 if one matrix serves the whole batch, else 1.

  void Prefetch() const { map.Prefetch(); }

  // `first` is the tile's first row of A, or its first column of B.
  void Load(SharedAddress to, Barrier full, int first, int k_tile, int batch) const {
    const int part = kSharers > 1 ? ClusterRank() : 0;
    if constexpr (kMajor == Major::kK) {
      const int skipped = part * (kExtent / kSharers);
      map.Load<kSharers>(to + skipped * kSwizzleBytes, full, k_tile * kTileK, first + skipped,
                         batch * batch_step);
    } else {
      const int skipped = part * (kTileK / kSharers);
#pragma unroll
      for (int box = 0; box < kExtent / 64; ++box) {
        map.Load<kSharers>(to + box * kBoxBytes + skipped * kSwizzleBytes, full, first + box * 64,
                           k_tile * kTileK + skipped, batch * batch_step);
      }
    }
  }
};

}  // namespace hone
