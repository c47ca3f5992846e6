// The cache-blocked CPU kernel.
//
// A task owns one block of C, so threads never wait for each other. For each block of k it packs a
// block of B, which stays in L2, and then passes A by it, packing a strip of rows at a time.
#pragma once

#include <span>

#include "kernels/device/destination.h"
#include "kernels/families/matmul/shape.h"

namespace hone::matmul {

inline constexpr const char* kCpuFunction = "matmul_blocked";

// A multiple of every tile's rows, and whole cache lines of a transposed A.
inline constexpr i64 kStripRows = 48;

struct CpuCall {
  Shape shape;
  int dtype;  // Of A.
  int b_dtype;
  int c_dtype;
  Fusion fusion;
  i64 threads;
  i64 instruction_set;  // An index of kInstructionSets, or kPortable.
  i64 tile_m;           // What the micro-kernel holds in registers.
  i64 tile_n;
  i64 block_m;
  i64 block_n;  // A multiple of tile_n.
  i64 block_k;  // Up to kMaxDepth.
  i64 pack_b;   // If zero, B is read where it lies: f32 or f64, with contiguous rows.

  i64 tasks() const;
  i64 workspace_bytes() const;
};

void Multiply(const CpuCall& call, const char* a, const char* b, const Destination& destination,
              void* workspace);

// The same as a host function. Its arguments are A, B, the Destination, the workspace and a
// CpuCall.
void RunCpuKernel(std::span<void* const> arguments);

}  // namespace hone::matmul
