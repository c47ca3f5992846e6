// The shape of the Hopper main loop, for the host that plans it and the kernel that runs it.
#pragma once

namespace hone {

// Operands have 16 bits, and a stage holds 64 of k: one row of the widest swizzle.
inline constexpr int kTileK = 64;
inline constexpr int kSwizzleBytes = 128;
inline constexpr int kSwizzlePeriod = 8 * kSwizzleBytes;  // Tiles start on multiples of this.
inline constexpr int kWgmmaRows = 64;
inline constexpr int kWarpRows = 16;  // Each of a warpgroup's four warps holds this many.

// What a kernel is compiled for.
struct Geometry {
  int tile_m;
  int tile_n;
  int consumers;  // Warpgroups, each of which takes an equal share of the tile's rows.

  constexpr int threads() const { return (1 + consumers) * 128; }
  constexpr int row_blocks() const { return tile_m / consumers / kWgmmaRows; }
  constexpr int a_bytes() const { return tile_m * kSwizzleBytes; }
  constexpr int stage_bytes() const { return (tile_m + tile_n) * kSwizzleBytes; }

  // The output leaves in boxes of one warp's rows, as wide as a swizzle that divides the tile.
  constexpr int store_columns() const {
    if (tile_n % 64 == 0) return 64;
    return tile_n % 32 == 0 ? 32 : 16;
  }
  constexpr int store_bytes() const { return kWarpRows * store_columns() * 2; }

  // Shared memory holds two output boxes for each warp, the stages, then two barriers a stage.
  constexpr int scratch_bytes() const { return consumers * 4 * 2 * store_bytes(); }
  constexpr int barrier_offset(int stages) const {
    return scratch_bytes() + stages * stage_bytes();
  }
  constexpr int shared_bytes(int stages) const { return barrier_offset(stages) + stages * 16; }
};

// How one launch goes through its work. Choices that cost nothing at run time are here, and not in
// the Geometry, so that one compiled kernel serves them all.
struct Schedule {
  int stages;
  int cluster_m;  // Blocks that are neighbours along m, and share their loads of B: 1 or 2.
  int cluster_n;  // The same along n, for A. A cluster shares at most one operand.
  int group;  // Units are visited in bands of this many rows, so that a wave's operands share L2.

  // The work, in units of one cluster's tiles.
  int rows = 0;
  int columns = 0;
  int batch = 0;
  int k_tiles = 0;

  constexpr int cluster_blocks() const { return cluster_m * cluster_n; }
};

}  // namespace hone
