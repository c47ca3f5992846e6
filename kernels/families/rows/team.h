// How team.cu's threads share the rows, for the host that plans it and the kernel.
#pragma once

#include "kernels/families/rows/table.h"

namespace hone::kernels::rows {

// How the blocks that share a row come to know all of it.
enum class Meeting {
  kNone,     // A row has one block, or a part of one.
  kCluster,  // In each other's shared memory.
  kLeave,    // They leave their statistics in the workspace,
  kCollect,  // and a second kernel finds them there.
};

inline constexpr int kMostClusterBlocks = 8;
inline constexpr int kStatisticBytes = 32;  // At most.

// What a kernel is compiled for.
struct Team {
  int threads;  // Of one block, for one row: a power of two below 32, or whole warps.
  int items;    // Vectors that a thread loads at once.
  int vector;   // Elements in each.
  Meeting meeting;
  bool resident;  // One turn covers a row, so a map reads it only once.
  bool ragged;    // A row may have elements before its first aligned vector, or after its last.

  constexpr int block_threads() const {
    return threads > 32 || meeting != Meeting::kNone ? threads : 128;
  }
  constexpr int block_rows() const { return block_threads() / threads; }
  constexpr int turn() const { return threads * items; }
};

}  // namespace hone::kernels::rows
