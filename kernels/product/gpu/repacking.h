// What the kernel that packs operands is told.
#pragma once

#include "kernels/device/divisor.h"
#include "kernels/device/matrix.h"

namespace hone::kernels::product {

inline constexpr int kPackThreads = 256;
inline constexpr int kPackVectorsEach = 4;

// A copy of a batch of matrices into rows that are aligned, and padded with zeros, to 16 bytes.
struct Repacking {
  Matrix from;
  char* to;
  i64 to_pitch_bytes;
  u32 row_bytes;
  Divisor rows;
  Divisor row_vectors;  // Of 16 bytes.
  Divisor matrix_vectors;
  u32 vectors;  // In the whole batch.
  u32 blocks;   // That work on it.
};

}  // namespace hone::kernels::product
