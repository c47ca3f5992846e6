// The cache-blocked CPU kernel.
//
// A task owns one block of C. For each block of k it packs A and B into the order in which the
// micro-kernel reads them, which also takes care of strides and of 16-bit types.
#pragma once

#include <span>

#include "kernels/families/matmul/shape.h"

namespace hone::matmul {

inline constexpr const char* kCpuFunction = "matmul_blocked";

struct CpuCall {
  Shape shape;
  i64 block_m;  // A multiple of kMicroRows.
  i64 block_n;  // A multiple of kMicroColumns.
  i64 block_k;
  i64 dtype;
  i64 threads;
  i64 vectors;  // Nonzero for SIMD.

  // The workspace that each thread needs: a block of each matrix, in whole cache lines.
  i64 scratch_bytes() const;
};

// Its arguments are A, B, C, the workspace and a CpuCall.
void RunCpuKernel(std::span<void* const> arguments);

}  // namespace hone::matmul
