// The innermost loop of the CPU kernel: a few rows of C, held in registers.
#pragma once

#include <cstdint>

namespace hone::matmul {

inline constexpr int kMicroRows = 6;      // With two vectors a row: 12 of AVX2's 16 registers.
inline constexpr int kMicroColumns = 32;  // The most: two vectors of AVX-512.

template <typename Sum>
struct MicroKernel {
  int columns;  // Divides kMicroColumns.

  // Adds a product to `rows` rows of `columns` sums, whose rows are `pitch` apart. For each of
  // `depth` steps, `a` holds kMicroRows values and `b` holds `columns`.
  void (*add)(int rows, int64_t depth, const Sum* a, const Sum* b, Sum* sums, int64_t pitch);
};

// For float and double: portable C++, or the widest vectors that this CPU has.
template <typename Sum>
MicroKernel<Sum> PortableMicroKernel();
template <typename Sum>
MicroKernel<Sum> VectorMicroKernel();

}  // namespace hone::matmul
