#pragma once

#include "kernels/device/stores.cuh"
#include "kernels/device/tma.cuh"

namespace hone::kernels::hopper {

template <bool kTransposes>
constexpr char kTurning[] = "";
template <>
constexpr char kTurning<true>[] = ".trans";

// StoreKind::kTma, or with kColumns StoreKind::kTmaColumns.
//
// Each warp stages its own rows in two boxes of shared memory by turns, and hands them to the copy
// engine. So warps never wait for each other, and the stores finish behind the next tile.
template <typename Element, typename Epilogue, bool kColumns = false>
class TmaStore : public Finisher<Element, Epilogue> {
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
    static_assert(sizeof(Element) == 2, "stmatrix moves only elements of 16 bits");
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
      const int column = strip.column + first;
      if (Lane() == 0)
        map_->Store(box, kColumns ? strip.row : column, kColumns ? column : strip.row, strip.batch);
    }
  }

  // Shared memory must outlive the copies that read it.
  void Finish() const {
    if (Lane() == 0) WaitForStores<0>();
  }

 private:
  // Writes one 16 by 16 square of a box. Each lane gives the address of half a line, swizzled as
  // the tensor map expects, which also spreads the lines over the banks.
  template <int kBox>
  static __forceinline__ void Stage(SharedAddress box, int square, const Pair<Element>* pairs) {
    constexpr int kLine = kColumns ? kStripHeight : kBox;
    const u32 across = square * 16 + Lane() / 16 * 8;
    const u32 offset = 2 * (kColumns ? (across + Lane() % 8) * kLine + (Lane() & 8)
                                     : Lane() % 16 * kLine + across);
    const u32 swizzled = offset ^ (offset / 128 % (kLine / 8) * 16);
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4%5.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(box + swizzled),
        "r"(BitCast<u32>(pairs[0])), "r"(BitCast<u32>(pairs[1])), "r"(BitCast<u32>(pairs[2])),
        "r"(BitCast<u32>(pairs[3])), "C"(kTurning<kColumns>)
        : "memory");
  }

  const TensorMap* map_;
  int turn_ = 0;
};

// Keeps a grouped product's strips within their group. The copy engine knows only the whole
// output's edge, so a strip that crosses another goes out from registers.
template <typename Element, StoreKind kStore, int kGrain, typename Epilogue, typename Scheduler>
class GroupStore {
  static_assert(!Scheduler::kOfColumns || kStore == StoreKind::kDirect,
                "a group's first column has any alignment");

 public:
  GroupStore(const Epilogue& epilogue, const TensorMap& map)
      : epilogue_(epilogue), by_tma_(epilogue, map) {}

  int rows() const { return epilogue_.rows; }
  int columns() const { return epilogue_.columns; }

  void Prefetch() const {
    if constexpr (kByTma) by_tma_.Prefetch();
  }
  void Finish() const {
    if constexpr (kByTma) by_tma_.Finish();
  }

  void EndAt(int edge) { edge_ = edge; }

  __forceinline__ void Expect(const Tile& strip, int columns) {
    if constexpr (kByTma) by_tma_.Expect(strip, columns);
  }

  template <typename Sum, int kCount>
  __forceinline__ void Write(const Sum (&sums)[kCount], const Tile& strip, SharedAddress scratch) {
    if constexpr (kByTma) {
      if (strip.row + kStripHeight <= edge_) return by_tma_.Write(sums, strip, scratch);
    }
    if (!Scheduler::kOfColumns && strip.row >= edge_) return;
    const Epilogue clipped = Scheduler::Clipped(epilogue_, edge_);
    auto store =
        kernels::StripWriterOf<Element, kByTma ? StoreKind::kDirect : kStore, kGrain>(clipped);
    store.Expect(strip, 2 * kCount);
    store.Write(sums, strip, scratch);
  }

 private:
  static constexpr bool kByTma = kStore == StoreKind::kTma;

  const Epilogue& epilogue_;
  TmaStore<Element, Epilogue> by_tma_;
  int edge_ = 0;
};

template <typename Element, StoreKind kStore, int kGrain, typename Scheduler, typename Epilogue>
__forceinline__ decltype(auto) StripWriterOf(const Epilogue& epilogue, const TensorMap& map) {
  if constexpr (SchedulesGroups<Scheduler>) {
    return GroupStore<Element, kStore, kGrain, Epilogue, Scheduler>(epilogue, map);
  } else if constexpr (IsByTma(kStore)) {
    return TmaStore < Element, Epilogue, kStore == StoreKind::kTmaColumns > (epilogue, map);
  } else {
    return kernels::StripWriterOf<Element, kStore, kGrain>(epilogue);
  }
}

}  // namespace hone::kernels::hopper
