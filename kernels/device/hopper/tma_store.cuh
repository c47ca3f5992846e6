#pragma once

#include "kernels/device/stores.cuh"
#include "kernels/device/tma.cuh"

namespace hone::kernels::hopper {

// StoreKind::kTma.
//
// Each warp stages its own rows in two boxes of shared memory by turns, and hands them to the copy
// engine. So warps never wait for each other, and the stores finish behind the next tile.
template <typename Element, typename Epilogue>
class TmaStore : public Finisher<Element, Epilogue> {
  static_assert(sizeof(Element) == 2, "stmatrix moves only elements of 16 bits");

 public:
  TmaStore(const Epilogue& epilogue, const TensorMap& map)
      : Finisher<Element, Epilogue>(epilogue), map_(&map) {}

  void Prefetch() const { map_->Prefetch(); }

  void Aim(const Epilogue& epilogue, const TensorMap& map) {
    Finisher<Element, Epilogue>::Aim(epilogue, map);
    map_ = &map;
  }

  template <typename Sum, int kCount>
  __forceinline__ void Write(const Sum (&sums)[kCount], const Tile& strip, SharedAddress scratch) {
    constexpr int kBox = BoxColumns(StoreKind::kTma, 2 * kCount, 2);
    static_assert(2 * kCount % kBox == 0, "a strip is whole boxes, of 16 columns or more");
#pragma unroll
    for (int first = 0; first < 2 * kCount; first += kBox) {
      Pair<Element> pairs[kBox / 4];
      this->Make(sums, strip, first / 2, pairs);
      const SharedAddress box = scratch + turn_ * kStripHeight * kBox * 2;
      turn_ ^= 1;
      if (Lane() == 0) WaitForStores<1>();
      __syncwarp();
#pragma unroll
      for (int square = 0; square < kBox / 16; ++square)
        Stage<kBox>(box, square, pairs + 4 * square);
      FenceSharedWrites();
      __syncwarp();
      if (Lane() == 0) map_->Store(box, strip.column + first, strip.row, strip.batch);
    }
  }

  // Shared memory must outlive the copies that read it.
  void Finish() const {
    if (Lane() == 0) WaitForStores<0>();
  }

 private:
  // Writes one 16 by 16 square of a box. Each lane gives the address of half a row, swizzled as
  // the tensor map expects, which also spreads the rows over the banks.
  template <int kBox>
  static __forceinline__ void Stage(SharedAddress box, int square, const Pair<Element>* pairs) {
    const u32 offset = Lane() % 16 * kBox * 2 + (square * 2 + Lane() / 16) * 16;
    const u32 swizzled = offset ^ (offset / 128 % (kBox / 8) * 16);
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(box + swizzled),
        "r"(BitCast<u32>(pairs[0])), "r"(BitCast<u32>(pairs[1])), "r"(BitCast<u32>(pairs[2])),
        "r"(BitCast<u32>(pairs[3]))
        : "memory");
  }

  const TensorMap* map_;
  int turn_ = 0;
};

template <typename Element, StoreKind kStore, int kGrain, typename Epilogue>
__forceinline__ decltype(auto) StripWriterOf(const Epilogue& epilogue, const TensorMap& map) {
  if constexpr (kStore == StoreKind::kTma) {
    return TmaStore<Element, Epilogue>(epilogue, map);
  } else {
    return kernels::StripWriterOf<Element, kStore, kGrain>(epilogue);
  }
}

}  // namespace hone::kernels::hopper
