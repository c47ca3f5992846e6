// From the groups' scores to the nearest vectors. A block of THREADS takes each query, and LANES of
// a warp measure four vectors at a time. SHARED says whether the candidates fit in shared memory,
// and POINTED whether there are pointers.
#include "kernels/families/knn/gang.cuh"
#include "kernels/families/knn/refining.h"
#include "kernels/families/knn/select.cuh"

namespace hone::kernels::knn {

constexpr int kBuckets = 4 * THREADS;
constexpr int kMostListed = 2048;
constexpr int kAtOnce = 4;

class Refiner {
 public:
  __forceinline__ explicit Refiner(const Search& search)
      : search_(search),
        scores_(&search.scores.At<float>(blockIdx.x, 0)),
        groups_(search.groups()),
        room_(RoomForKeys(search.kept())),
        keys_(SHARED ? &Shared<Key>(SharedMemory()) : search.keys + i64{blockIdx.x} * room_),
        yardstick_(search, blockIdx.x) {}

  __forceinline__ void Refine() {
    if (threadIdx.x == 0) tally() = {};
    const Key last = KeyOfLastKeptGroup();
    // The best groups, any others that may count, and with pointers the rest of either.
#pragma unroll 1
    for (int round = 0; round < (POINTED ? 3 : 2); ++round) {
      if (round == 1 && last == kNoKey) continue;
      Examine(round == 1 ? last + 1 : 0, round == 0 ? last : kNoKey, POINTED && round < 2);
    }
    for (int i = threadIdx.x; i < search_.k; i += THREADS)
      WriteNeighbour(kMetric, search_, blockIdx.x, i, i < count_ ? keys_[i] : kNoKey);
  }

 private:
  struct Tally {
    int listed;
    int keys;
  };

  static Tally& tally() {
    __shared__ Tally tally;
    return tally;
  }

  // The rows of scores are aligned, and padded to multiples of four.
  __forceinline__ Run<float, 4>::Wide Four(int first) const {
    return Run<float, 4>::Load(scores_ + first).Widened();
  }

  Pointer PointerOf(int group) const {
    return {search_.pointers[blockIdx.x * search_.scores.pitch + group]};
  }

  int LeastOf(int group) const {
    return min(group * search_.group + int(PointerOf(group).place(search_.group)),
               search_.vector_count - 1);
  }

  // Or a little more. One pass deals the groups into buckets, and only the best of each is ranked.
  __forceinline__ Key KeyOfLastKeptGroup() const {
    const int kept = search_.kept();
    if (groups_ <= kept) return kNoKey;
    if (groups_ < 2 * kBuckets || 2 * kept > kBuckets)
      return KeyOfRank([&](int group) { return KeyOfGroup(scores_[group], group); }, groups_, kept);
    Key best[4] = {kNoKey, kNoKey, kNoKey, kNoKey};
#pragma unroll 4
    for (int turn = 0; turn <= (groups_ - 1) / kBuckets; ++turn) {
      // The rotation spreads copies that lie a power of two apart.
      const int first = turn * kBuckets + (threadIdx.x + turn) % THREADS * 4;
      const auto four = Four(first < groups_ ? first : 0);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        best[i] =
            min(best[i], first + i < groups_ ? KeyOfGroup(four.values[i], first + i) : kNoKey);
    }
    Key* const buckets = &Shared<Key>(SharedMemory());
#pragma unroll
    for (int i = 0; i < 4; ++i) buckets[i * THREADS + threadIdx.x] = best[i];
    return KeyOfRank([&](int i) { return buckets[i]; }, kBuckets, kept);
  }

  // Measures those of the groups with keys from `first_key` to `last_key` that the bar admits. It
  // lists them in one go, or if they prove too many, in stretches.
  __forceinline__ void Examine(Key first_key, Key last_key, bool only_least) {
    __shared__ int list[kMostListed];
#pragma unroll 1
    for (int begin = 0, span = groups_; begin < groups_;) {
      const Bar bar =
          kth_ == kNoKey ? Bar() : Bar::At(kth_, kMetric, yardstick_.query(), search_.ruler);
      if (ValueOfKey(first_key) > bar.tying) return;
      const float highest = fminf(ValueOfKey(last_key), bar.tying);
      const int end = begin + min(span, groups_ - begin);
      __syncthreads();
      if (threadIdx.x == 0) tally().listed = 0;
      __syncthreads();
#pragma unroll 4
      for (int first = begin + 4 * threadIdx.x; first < end; first += kBuckets) {
        const auto four = Four(first);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          float score = fminf(four.values[i], kInfinity<float>);
          const int group = first + i;
          if (score > highest || group >= end) continue;
          if (const Key key = KeyOf(score, group); key < first_key || key > last_key) continue;
          if (POINTED && !only_least) score = fmaxf(score, PointerOf(group).others(search_.group));
          if (!bar.Admits(score, group * search_.group)) continue;
          if (const int place = atomicAdd(&tally().listed, 1); place < kMostListed)
            list[place] = only_least ? LeastOf(group) : group;
        }
      }
      __syncthreads();
      if (const int listed = tally().listed; listed > kMostListed) {
        span = kMostListed;
      } else {
        Measure(list, listed, only_least ? 1 : search_.group);
        Prune();
        span = 2 * (end - begin);
        begin = end;
      }
    }
  }

  // Takes as many at a time as there is room for, and keeps those that beat the k-th so far.
  __forceinline__ void Measure(const int* list, int listed, int group) {
    const int slots = listed * group;
    const int shift = __ffs(group) - 1;
#pragma unroll 1
    for (int begin = 0; begin < slots;) {
      if (room_ - count_ < min(slots - begin, room_ / 4)) Prune();
      const int end = min(slots, begin + room_ - count_);
#pragma unroll 1
      for (int first = begin + Warp() * (32 / LANES * kAtOnce); first < end;
           first += THREADS / LANES * kAtOnce) {
        int vectors[kAtOnce];
        bool exists[kAtOnce];
#pragma unroll
        for (int r = 0; r < kAtOnce; ++r) {
          const int slot = first + Lane() / LANES * kAtOnce + r;
          const int vector = (list[min(slot, end - 1) >> shift] << shift) + (slot & (group - 1));
          exists[r] =
              slot < end && vector < search_.vector_count && Gang<LANES>::Place() == r % LANES;
          if (POINTED && group > 1 && vector == LeastOf(vector >> shift)) exists[r] = false;
          vectors[r] = min(vector, search_.vector_count - 1);
        }
        yardstick_.Measure(vectors, [&](int r, float distance) {
          if (const Key key = KeyOf(distance, vectors[r]); exists[r] && key < kth_)
            keys_[atomicAdd(&tally().keys, 1)] = key;
        });
      }
      __syncthreads();
      count_ = tally().keys;
      __syncthreads();
      begin = end;
    }
  }

  __forceinline__ void Prune() {
    Sort(keys_, count_);
    count_ = min(count_, search_.k);
    if (count_ == search_.k) kth_ = keys_[count_ - 1];
    if (threadIdx.x == 0) tally().keys = count_;
    __syncthreads();
  }

  const Search& search_;
  const float* scores_;
  int groups_;
  int room_;
  Key* keys_;
  Yardstick<LANES> yardstick_;
  int count_ = 0;
  Key kth_ = kNoKey;
};

extern "C" __global__ void __launch_bounds__(THREADS, THREADS <= 256 ? 3 : 1)
    hone_knn_refine(const __grid_constant__ Search search) {
  AwaitPreviousKernel();
  Refiner(search).Refine();
}

}  // namespace hone::kernels::knn
