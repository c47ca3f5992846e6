// Copies one or two operands into the workspace, so that TMA can read them. ELEMENT has their size.
#include "kernels/device/vector.cuh"
#include "kernels/product/gpu/repacking.h"

namespace hone::kernels::product {

struct Place {
  const ELEMENT* from;
  Vector<16>* to;
  int bytes;  // That the row still has.
};

// Neighbouring threads read neighbours: along a row if it is contiguous, and else across the rows.
template <bool kAlongRows>
__forceinline__ Place PlaceOf(const Repacking& copy, u32 index) {
  const u32 batch = index / copy.matrix_vectors;
  const u32 within = index % copy.matrix_vectors;
  const u32 row = kAlongRows ? within / copy.row_vectors : within % copy.rows;
  const u32 byte = 16 * (kAlongRows ? within % copy.row_vectors : within / copy.rows);
  return {&copy.from.At<ELEMENT>(batch, row, byte / sizeof(ELEMENT)),
          reinterpret_cast<Vector<16>*>(
              copy.to + (batch * copy.rows.value + row) * copy.to_pitch_bytes + byte),
          index < copy.vectors ? static_cast<int>(copy.row_bytes - byte) : 0};
}

__forceinline__ void Shift(const Repacking& copy, u32 first) {
  Place places[kPackVectorsEach];
  Fetch<16, sizeof(ELEMENT)> fetches[kPackVectorsEach];
#pragma unroll
  for (int i = 0; i < kPackVectorsEach; ++i) {
    places[i] = PlaceOf<true>(copy, first + i * kPackThreads);
    fetches[i] = {reinterpret_cast<const char*>(places[i].from), places[i].bytes};
  }
#pragma unroll
  for (int i = 0; i < kPackVectorsEach; ++i) {
    if (places[i].bytes > 0) *places[i].to = fetches[i].Take();
  }
}

__forceinline__ void Gather(const Repacking& copy, u32 first) {
#pragma unroll 1
  for (int i = 0; i < kPackVectorsEach; ++i) {
    const Place place = PlaceOf<false>(copy, first + i * kPackThreads);
    Vector<16> vector{};
#pragma unroll
    for (int j = 0; j < 16 / sizeof(ELEMENT); ++j) {
      if (j * int{sizeof(ELEMENT)} < place.bytes)
        reinterpret_cast<ELEMENT*>(vector.words)[j] = place.from[j * copy.from.strides.column];
    }
    if (place.bytes > 0) *place.to = vector;
  }
}

extern "C" __global__ void __launch_bounds__(kPackThreads)
    hone_product_pack(const Repacking first, const Repacking second) {
  const bool is_first = blockIdx.x < first.blocks;
  const Repacking copy = is_first ? first : second;
  const u32 index =
      (blockIdx.x - (is_first ? 0 : first.blocks)) * kPackThreads * kPackVectorsEach + threadIdx.x;
  AwaitPreviousKernel();
  if (copy.from.strides.column == 1) return Shift(copy, index);
  Gather(copy, index);
}

}  // namespace hone::kernels::product
