// Selecting and sorting keys. All of a block's threads call these together, and there are 256 or
// more.
#pragma once

#include "kernels/device/prelude.cuh"
#include "kernels/families/knn/search.h"

namespace hone::kernels::knn {

// A key that exactly `wanted` of the distinct keys key_at(0) to key_at(count - 1) do not exceed,
// and that is one of them. By radix selection: each pass settles its next byte.
template <typename KeyAt>
Key KeyOfRank(const KeyAt& key_at, int count, int wanted) {
  __shared__ int counts[256];
  __shared__ int chosen[3];  // The byte, and how many keys lie below it and in it.
  __shared__ Key found;
  Key prefix = 0;
  for (int shift = 56;; shift -= 8) {
    if (threadIdx.x < 256) counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const Key key = key_at(i);
      if ((key ^ prefix) >> shift < 256) atomicAdd(&counts[key >> shift & 255], 1);
    }
    __syncthreads();
    if (threadIdx.x < 32) {
      int own = 0;
      for (int i = 0; i < 8; ++i) own += counts[8 * Lane() + i];
      int through = own;
      for (int distance = 1; distance < 32; distance *= 2) {
        const int earlier = __shfl_up_sync(~0u, through, distance);
        if (Lane() >= distance) through += earlier;
      }
      for (int byte = 8 * Lane(), below = through - own; below < wanted && wanted <= through;
           below += counts[byte++])
        chosen[0] = byte, chosen[1] = below, chosen[2] = counts[byte];
    }
    __syncthreads();
    prefix |= Key(chosen[0]) << shift;
    wanted -= chosen[1];
    if (chosen[2] > 1) continue;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      if (const Key key = key_at(i); (key ^ prefix) >> shift == 0) found = key;
    }
    __syncthreads();
    return found;
  }
}

// A bitonic sort, in which every exchange puts the smaller first, so that any count will do.
template <typename Key>
void Sort(Key* keys, int count) {
  for (u32 run = 2; run / 2 < count; run *= 2) {
    for (u32 gap = run / 2; gap > 0; gap /= 2) {
      for (u32 pair = threadIdx.x;; pair += blockDim.x) {
        const u32 low = 2 * pair - (pair & (gap - 1));
        const u32 high = low ^ (gap == run / 2 ? run - 1 : gap);
        if (low >= count) break;
        if (high >= count) continue;
        const Key first = keys[low];
        const Key second = keys[high];
        if (second < first) keys[low] = second, keys[high] = first;
      }
      __syncthreads();
    }
  }
}

}  // namespace hone::kernels::knn
