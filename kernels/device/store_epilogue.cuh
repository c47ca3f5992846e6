#pragma once

#include "kernels/device/scheduler.cuh"
#include "kernels/device/tma.cuh"

namespace hone {

// The main loop's epilogue that rounds the sums and stores them as a row-major matrix.
//
// Each warp stages its own 16 rows in two boxes of shared memory by turns, and hands them to the
// copy engine. So warps never wait for each other, and the stores finish behind the next tile.
template <typename Element, Geometry kShape>
class StoreEpilogue {
 public:
  explicit StoreEpilogue(const TensorMap& map) : map_(map) {}

  void Prefetch() const { map_.Prefetch(); }

  // `rows` is where the warp's rows of block kBlock start; `scratch` is the warp's shared memory.
  template <typename Sums, int kBlock>
  __forceinline__ void Consume(const Tile& rows, SharedAddress scratch) {
    Unroll<kShape.tile_n / kColumns>([&](auto box) {
      const SharedAddress staging = scratch + turn_ * kShape.store_bytes();
      turn_ ^= 1;
      if (Lane() == 0) WaitForStores<1>();
      __syncwarp();
      Unroll<kColumns / 16>([&](auto square) {
        constexpr int kFirst = (decltype(box){} * kColumns + decltype(square){} * 16) / 2;
        Stage<Sums, kBlock, kFirst>(staging, square);
      });
      FenceSharedWrites();
      __syncwarp();
      if (Lane() == 0) map_.Store(staging, rows.column + box * kColumns, rows.row, rows.batch);
    });
  }

  // Shared memory must outlive the copies that read it.
  void Finish() const {
    if (Lane() == 0) WaitForStores<0>();
  }

 private:
  static constexpr int kColumns = kShape.store_columns();

  template <typename Sums, int kBlock, int kIndex>
  static __forceinline__ u32 RoundedPair() {
    const float low = Sums::template Get<kBlock, kIndex>();
    const float high = Sums::template Get<kBlock, kIndex + 1>();
    u32 pair;
    if constexpr (kSame<Element, F16>) {
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    }
    return pair;
  }

  // Writes one 16 by 16 square of a box. Each lane gives the address of half a row, swizzled as
  // the tensor map expects, which also spreads the rows over the banks.
  template <typename Sums, int kBlock, int kFirst>
  static __forceinline__ void Stage(SharedAddress box, int square) {
    const u32 offset = Lane() % 16 * kColumns * 2 + (square * 2 + Lane() / 16) * 16;
    const u32 swizzled = offset ^ (offset / 128 % (kColumns / 8) * 16);
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(box + swizzled),
        "r"(RoundedPair<Sums, kBlock, kFirst>()), "r"(RoundedPair<Sums, kBlock, kFirst + 2>()),
        "r"(RoundedPair<Sums, kBlock, kFirst + 4>()), "r"(RoundedPair<Sums, kBlock, kFirst + 6>())
        : "memory");
  }

  const TensorMap& map_;
  int turn_ = 0;
};

}  // namespace hone
