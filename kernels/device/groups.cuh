// Schedules the tiles of a grouped product, whose number only the device knows.
#pragma once

#include "kernels/device/groups.h"
#include "kernels/device/prelude.cuh"
#include "kernels/device/tile_order.h"

namespace hone::kernels {

// A scheduler. With kColumns, the loop computes the transpose, so the groups divide its columns.
template <bool kColumns>
struct ByGroups : Groups {
  static constexpr bool kOfColumns = kColumns;

  // A copy of the epilogue that writes nothing from a group's end on.
  template <typename Epilogue>
  static __forceinline__ Epilogue Clipped(Epilogue epilogue, int end) {
    (kColumns ? epilogue.columns : epilogue.rows) = end;
    return epilogue;
  }
};

struct GroupsTile {
  int group;
  int first;   // Row.
  int end;     // Of the group.
  int across;  // Counts in tiles.
};

// Each group's rows are cut into tiles of kHeight, from its first. They are visited in bands, so
// that those that run at once share L2. A whole warp walks together, and a lane knows one group.
template <int kHeight>
class GroupWalk {
 public:
  // Of the plan, only the tiles across and the height of a band count.
  __forceinline__ GroupWalk(const Groups& groups, const TileOrder& planned)
      : groups_(groups), planned_(planned) {
    AwaitPreviousKernel();
    ahead_ = EndAhead();
  }

  // False beyond the last tile. Indices must not fall.
  __forceinline__ bool Find(u32 index, GroupsTile& tile) {
    const u32 across = planned_.columns;
    u32 later;
    while ((later = __ballot_sync(~0u, tiles_ * across > index)) == 0) {
      if (next_ >= groups_.count) return false;
      Advance();
    }
    const int lane = __ffs(later) - 1;
    const int begin = __shfl_sync(~0u, begin_, lane);
    const int end = __shfl_sync(~0u, end_, lane);
    const u32 down = TilesOf(end - begin);
    const u32 within = index - (__shfl_sync(~0u, tiles_, lane) - down) * across;
    const u32 top = within / planned_.band * planned_.height.value;
    const u32 height = min(planned_.height.value, down - top);
    const u32 place = within - top * across;
    tile = {.group = next_ - 32 + lane,
            .first = begin + int(top + place % height) * kHeight,
            .end = end,
            .across = int(place / height)};
    return true;
  }

 private:
  static u32 TilesOf(u32 rows) { return (rows + kHeight - 1) / kHeight; }

  int EndAhead() const { return next_ + Lane() < groups_.count ? groups_.End(next_ + Lane()) : 0; }

  // Takes the next 32 groups.
  __forceinline__ void Advance() {
    const int before = __shfl_sync(~0u, end_, 31);
    end_ = max(ahead_, before);
    next_ += 32;
    ahead_ = EndAhead();
#pragma unroll
    for (int by = 1; by < 32; by *= 2) end_ = max(end_, __shfl_up_sync(~0u, end_, by));
    begin_ = __shfl_up_sync(~0u, end_, 1);
    if (Lane() == 0) begin_ = before;
    tiles_ = __shfl_sync(~0u, tiles_, 31) + SumUpToLane(TilesOf(end_ - begin_));
  }

  const Groups& groups_;
  const TileOrder& planned_;
  int next_ = 0;  // The first group that no lane has had.
  int ahead_;
  int begin_ = 0, end_ = 0;
  u32 tiles_ = 0;  // Down all groups, up to and with this lane's.
};

}  // namespace hone::kernels
