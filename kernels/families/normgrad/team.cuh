// What the kernels that go through the rows share.
//
// Constants: the type ELEMENT; whether the norm is CENTRED; its number of TOTALS; the THREADS of a
// team, which are a power of two below 32 or whole warps; and the TEAMS of a block.
#pragma once

#include "kernels/device/prelude.cuh"
#include "kernels/families/normgrad/backward.h"

namespace hone::kernels::normgrad {

using Value = Accumulator<ELEMENT>;

template <int kLanes>
__forceinline__ void AddLanes(Row<Value>& row) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    if (CENTRED) row.slopes += __shfl_xor_sync(~0u, row.slopes, distance);
    row.projection += __shfl_xor_sync(~0u, row.projection, distance);
  }
}

// Gives each thread the sums of its team. All of a block call it together. Its turns use two boards
// by turns, so that one barrier is enough.
template <int kWarps = THREADS / 32>
__forceinline__ void AddTeam(Row<Value>& row, u32 turn) {
  AddLanes<(kWarps > 0 ? 32 : THREADS)>(row);
  if constexpr (kWarps > 1) {
    constexpr int kLanes = kWarps <= 4 ? 4 : kWarps <= 8 ? 8 : 32;
    __shared__ Value boards[2][TEAMS * kWarps][2];
    auto& board = boards[turn % 2];
    if (Lane() == 0) {
      board[threadIdx.x / 32][0] = row.slopes;
      board[threadIdx.x / 32][1] = row.projection;
    }
    __syncthreads();
    const u32 warp = Lane() % kLanes;
    const u32 first = threadIdx.x / THREADS * kWarps;
    row.slopes = warp < kWarps ? board[first + warp][0] : 0;
    row.projection = warp < kWarps ? board[first + warp][1] : 0;
    AddLanes<kLanes>(row);
  }
}

}  // namespace hone::kernels::normgrad
