// Marks as surplus the vectors that repeat k earlier ones bit for bit. Those cannot be among the
// nearest, yet each would tie with its original and be measured. So missing one costs only time.
//
// A block looks at the collection's first stretch and at one of the others: a vector that is common
// anywhere mostly has k copies in these two. It first takes a sample, and ordinary data ends there.
// LANES of a warp compare two vectors.
#include "kernels/families/knn/copies.h"
#include "kernels/families/knn/gang.cuh"
#include "kernels/families/knn/select.cuh"

namespace hone::kernels::knn {

constexpr int kItems = 2 * kCopyStretch;

class CopyFinder {
 public:
  explicit CopyFinder(const Search& search)
      : search_(search),
        skipped_(blockIdx.x * kCopyStretch),
        count_(min(kItems, search.vector_count - skipped_)) {}

  __forceinline__ void Mark() const {
    __shared__ u32 marks[kItems / 32];
    if (threadIdx.x < kItems / 32) marks[threadIdx.x] = 0;
    if (SampleRepeats()) {
      SortByHash();
      CompareNeighbours();
      for (int i = threadIdx.x; i < count_; i += kCopyThreads) {
        int copies = 0;
        while (copies < search_.k && repeats()[i - copies]) ++copies;
        if (copies == search_.k) atomicOr(&marks[ItemAt(i) / 32], 1U << ItemAt(i) % 32);
      }
      __syncthreads();
    }
    if (const int item = 32 * threadIdx.x; item < count_ && (item >= kCopyStretch || skipped_ == 0))
      search_.surplus[VectorOf(item) / 32] = marks[threadIdx.x];
  }

 private:
  // Each is a hash above an item, so equal vectors come together in their order.
  static u32* keys() {
    __shared__ u32 keys[kItems];
    return keys;
  }

  // Whether a key's vector equals that of the key before it.
  static bool* repeats() {
    __shared__ bool repeats[kItems];
    return repeats;
  }

  static int ItemAt(int i) { return keys()[i] % kItems; }
  int VectorOf(int item) const { return item < kCopyStretch ? item : skipped_ + item; }
  const ELEMENT* RowOf(int item) const { return &search_.vectors.At<ELEMENT>(VectorOf(item), 0); }

  // Of about so many bytes, from all along the vector.
  template <int kBytes>
  __forceinline__ u32 HashOf(int item) const {
    constexpr int kLoads = kBytes / sizeof(Piece);
    u32 hash = 0;
#pragma unroll 8
    for (int i = 0; i < kLoads; ++i) {
      const int column = search_.ruler.dim / WIDTH * (2 * i + 1) / (2 * kLoads) * WIDTH;
      for (const float value : Gang<1>::Load(RowOf(item), search_.vectors, column).Widened().values)
        hash = (__funnelshift_l(hash, hash, 15) ^ BitsOf(value)) * 0x9e3779b1;
    }
    return hash ^ hash >> 16;
  }

  // Each sampled item claims a slot by its hash, and then sees whether it lost to its like.
  __forceinline__ bool SampleRepeats() const {
    constexpr int kSlots = kItems - kCopyThreads;
    u32* const hashes = keys() + kSlots;
    const int item = 16 * threadIdx.x + threadIdx.x % 13;
    const bool samples = item < count_;
    const u32 hash = hashes[threadIdx.x] = samples ? HashOf<16>(item) : 0;
    u32& slot = keys()[hash % kSlots];
    if (samples) atomicExch(&slot, threadIdx.x);
    __syncthreads();
    return __syncthreads_count(samples && slot != threadIdx.x && hashes[slot] == hash) > 1;
  }

  __forceinline__ void SortByHash() const {
    for (int item = threadIdx.x; item < count_; item += kCopyThreads)
      keys()[item] = HashOf<64>(item) / kItems * kItems + item;
    __syncthreads();
    Sort(keys(), count_);
  }

  // Only a run of over k equal hashes is worth reading, and that reaches half of k from any member.
  __forceinline__ void CompareNeighbours() const {
    const int half = (search_.k + 1) / 2;
    for (int i = threadIdx.x; i < count_; i += kCopyThreads) {
      const auto alike = [&](int j) {
        return j >= 0 && j < count_ && (keys()[i] ^ keys()[j]) < kItems;
      };
      repeats()[i] = alike(i - 1) && (alike(i - half) || alike(i + half));
    }
    __syncthreads();
    for (int first = 0; first < count_; first += kCopyThreads / LANES) {
      const int i = first + threadIdx.x / LANES;
      u32 differences = 0;
      if (i < count_ && repeats()[i]) {
        Gang<LANES>::Walk<4>({RowOf(ItemAt(i - 1)), RowOf(ItemAt(i))}, search_.vectors,
                             search_.ruler.dim, [&](int, const auto& pieces) {
#pragma unroll
                               for (int j = 0; j < WIDTH; ++j)
                                 differences |=
                                     BitsOf(pieces[0].values[j]) ^ BitsOf(pieces[1].values[j]);
                             });
      }
      __syncwarp();
      if (differences != 0) repeats()[i] = false;
    }
    __syncthreads();
  }

  const Search& search_;
  int skipped_;  // The vectors between its two stretches.
  int count_;
};

extern "C" __global__ void __launch_bounds__(kCopyThreads)
    hone_knn_copies(const __grid_constant__ Search search) {
  AwaitPreviousKernel();
  CopyFinder(search).Mark();
}

}  // namespace hone::kernels::knn
