// Adding up a tile that several blocks have shared. Sums travel from a warp to the same warp of
// another block, in the order of their registers, so nothing is rearranged. Each function returns
// whether this warp now has the whole sums.
#pragma once

#include "kernels/device/barrier.cuh"
#include "kernels/device/hopper/pieces.cuh"

namespace hone::kernels::hopper {

template <typename Sum>
__forceinline__ void AddFour(Sum* sums, uint4 others) {
  sums[0] += BitCast<Sum>(others.x);
  sums[1] += BitCast<Sum>(others.y);
  sums[2] += BitCast<Sum>(others.z);
  sums[3] += BitCast<Sum>(others.w);
}

template <typename Sum>
__forceinline__ uint4 FourOf(const Sum* sums) {
  return {BitCast<u32>(sums[0]), BitCast<u32>(sums[1]), BitCast<u32>(sums[2]),
          BitCast<u32>(sums[3])};
}

// Split::kCluster. The blocks own the warps' rows in turn, so all of them share the epilogue.
// `landed` is the warp's barrier, which expects one arrival.
template <Geometry kShape, typename Sum>
__forceinline__ bool GatherInCluster(Sum* sums, const Schedule& work, const ClusterPlace& place,
                                     u32 warp, Barrier landed) {
  constexpr int kBytes = kShape.warp_sum_bytes();
  const int others = work.cluster_k.value - 1;
  const u32 owner = warp % work.cluster_k;
  const SharedAddress inbox = SharedMemory() + kShape.inbox_offset(work.stages) +
                              warp / work.cluster_k * others * kBytes + Lane() * 16;
  if (owner != place.k) {
    const int rank = place.rank + (owner - place.k) * work.sharers();
    const SharedAddress to = InBlock(rank, inbox + (place.k - (place.k > owner)) * kBytes);
#pragma unroll
    for (int i = 0; i < kBytes / 512; ++i) {
      const uint4 four = FourOf(sums + 4 * i);
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
          "[%5];" ::"r"(to + i * 512),
          "r"(four.x), "r"(four.y), "r"(four.z), "r"(four.w), "r"(InBlock(rank, landed.address))
          : "memory");
    }
    return false;
  }
  if (Lane() == 0) landed.ArriveExpecting(others * kBytes);
  landed.Wait(0);
#pragma unroll 1
  for (int other = 0; other < others; ++other) {
#pragma unroll
    for (int i = 0; i < kBytes / 512; ++i)
      AddFour(sums + 4 * i, Shared<uint4>(inbox + other * kBytes + i * 512));
  }
  return true;
}

// Split::kStream. The block that has a tile's last step owns it.
//
// Clearing flags first would cost a launch. Instead a flag counts as raised only if it holds one
// arbitrary value of 64 bits, and its reader wipes that away for the workspace's next use.
template <Geometry kShape, typename Sum>
__forceinline__ bool GatherInWorkspace(Sum* sums, const Schedule& work, const ClusterPlace& place,
                                       int warp, const Piece& piece, char* mailboxes) {
  constexpr u64 kRaised = 0x7ff5'c3a9'1e6b'd247;
  constexpr int kBytes = kShape.warp_sum_bytes();
  const auto mailbox = [&](u32 cluster) {
    return mailboxes + u64{cluster * work.sharers() + place.rank} * kShape.mailbox_bytes();
  };
  const auto letters = [&](u32 cluster) {
    return reinterpret_cast<uint4*>(mailbox(cluster) + warp * kBytes) + Lane();
  };
  const auto flag = [&](u32 cluster) {
    return reinterpret_cast<u64*>(mailbox(cluster) + kShape.tile_warps() * kBytes) + warp;
  };

  if (piece.end < work.k_tiles) {
#pragma unroll
    for (int i = 0; i < kBytes / 512; ++i) letters(place.cluster)[32 * i] = FourOf(sums + 4 * i);
    __syncwarp();
    if (Lane() == 0)
      asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(flag(place.cluster)), "l"(kRaised)
                   : "memory");
    return false;
  }
  if (piece.begin == 0) return true;

  const u32 first = static_cast<u32>(piece.unit * work.k_tiles) / work.share;
  for (u32 cluster = first + Lane(); cluster < place.cluster; cluster += 32) {
    for (u64 value = 0; value != kRaised;)
      asm volatile("ld.acquire.gpu.global.b64 %0, [%1];"
                   : "=l"(value)
                   : "l"(flag(cluster))
                   : "memory");
    *flag(cluster) = 0;
  }
  __syncwarp();
  constexpr int kInFlight = kBytes <= 4096 ? 16384 / kBytes : 1;  // What the registers can take.
#pragma unroll kInFlight
  for (u32 cluster = first; cluster < place.cluster; ++cluster) {
#pragma unroll
    for (int i = 0; i < kBytes / 512; ++i) AddFour(sums + 4 * i, letters(cluster)[32 * i]);
  }
  return true;
}

}  // namespace hone::kernels::hopper
