// The shape of the Hopper main loop, for the host that plans it and the kernel that runs it.
#pragma once

#include "kernels/device/store.h"
#include "kernels/device/tile_order.h"

namespace hone::kernels::hopper {

// A stage holds this many bytes of k: one row of the widest swizzle.
inline constexpr int kSwizzleBytes = 128;
inline constexpr int kSwizzlePeriod = 8 * kSwizzleBytes;  // Tiles start on multiples of this.
inline constexpr int kWgmmaRows = 64;
inline constexpr int kMostAccumulators = 192;  // Of a consumer thread's 232 registers.

// How the sum over k is shared between blocks. Partial sums are added in a fixed order.
enum class Split {
  kNone,
  kCluster,  // A cluster takes one unit, and its blocks meet in each other's shared memory.
  kStream,   // All clusters share the steps of a last, partial wave, and meet in the workspace.
};

// How one launch goes through its work. Choices that cost nothing at run time are here, and not in
// the Geometry, so that one compiled kernel serves them all.
struct Schedule {
  int stages;
  u32 cluster_m;      // Blocks that are neighbours along m, and share their loads of B: 1, 2 or 4.
  u32 cluster_n;      // The same along n, for A.
  Divisor cluster_k;  // Blocks that share a tile, for Split::kCluster.
  Divisor cluster_blocks;
  int clusters = 0;  // In the grid.

  TileOrder units = {};  // Each has the tiles of one cluster.
  int k_tiles = 0;
  int streamed = 0;  // For Split::kStream: so many units come first, and are cut into
  int share = 0;     // runs of so many steps, one for each cluster.

  constexpr u32 sharers() const { return cluster_m * cluster_n; }
};

// One buffer of the ring: what A's loader brings for a step of k, and then what B's does.
struct StageLayout {
  int a_bytes;
  int b_bytes;

  constexpr int bytes() const { return a_bytes + b_bytes; }
};

// What a kernel is compiled for.
struct Geometry {
  int tile_m;
  int tile_n;
  int consumers;   // Warpgroups.
  bool ping_pong;  // They take tiles in turn, and one writes while the other multiplies. Otherwise
                   // each takes an equal share of every tile's rows.
  Split split;
  StoreKind store;
  int output_bytes;  // Of an element.
  StageLayout stage;

  constexpr int threads() const { return (1 + consumers) * 128; }
  constexpr int tile_warps() const { return ping_pong ? 4 : 4 * consumers; }
  constexpr int strips() const { return tile_m / tile_warps() / kStripHeight; }  // Of one warp.
  constexpr int warp_sum_bytes() const { return strips() * kStripHeight * tile_n * 4; }
  constexpr int scratch_bytes() const { return ScratchBytes(store, tile_n, output_bytes); }

  // Shared memory holds the stages, each warp's scratch, two barriers a stage and one a warp, and
  // the inbox for other blocks' partial sums.
  constexpr int scratch_offset(int stages) const { return stages * stage.bytes(); }
  constexpr int barrier_offset(int stages) const {
    return scratch_offset(stages) + 4 * consumers * scratch_bytes();
  }
  constexpr int inbox_offset(int stages) const {
    return barrier_offset(stages) + 16 * stages + 8 * tile_warps();
  }
  constexpr int shared_bytes(const Schedule& work) const {
    const u32 others = work.cluster_k.value - 1;
    const u32 owners = (tile_warps() + others) / work.cluster_k;
    return inbox_offset(work.stages) + static_cast<int>(owners * others) * warp_sum_bytes();
  }

  // For Split::kStream, what each block has of the workspace: its warps' sums, and their flags.
  constexpr int mailbox_bytes() const { return tile_warps() * warp_sum_bytes() + 128; }
};

}  // namespace hone::kernels::hopper
