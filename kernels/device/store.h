// The ways in which a tensor-core kernel writes its output, for the host that plans and the kernel.
#pragma once

namespace hone::kernels {

// Each warp hands its epilogue strips of this many rows.
inline constexpr int kStripHeight = 16;

enum class StoreKind {
  kDirect,  // From registers, an element at a time; for any strides.
  kRows,    // Through shared memory, 16 bytes at a time; for contiguous rows at any address.
  kTma,     // By the copy engine; for aligned rows of 16-bit elements.
};

// A strip leaves in boxes. TMA's are as wide as a swizzle that divides the strip.
constexpr int BoxColumns(StoreKind store, int columns, int element_bytes) {
  if (store != StoreKind::kTma)
    return columns < 256 / element_bytes ? columns : 256 / element_bytes;
  if (columns % 64 == 0) return 64;
  return columns % 32 == 0 ? 32 : 16;
}

// The shared memory that one warp needs: two boxes for TMA, or one with room to shift its rows.
constexpr int ScratchBytes(StoreKind store, int columns, int element_bytes) {
  const int row_bytes = BoxColumns(store, columns, element_bytes) * element_bytes;
  if (store == StoreKind::kDirect) return 0;
  return kStripHeight * (store == StoreKind::kTma ? 2 * row_bytes : row_bytes + 16);
}

}  // namespace hone::kernels
