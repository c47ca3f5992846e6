// The kernels with which a GPU's candidates are checked and timed.
#include "kernels/measure/sweep.h"

namespace hone::kernels {

inline i64 FirstIndex() { return i64{blockIdx.x} * blockDim.x + threadIdx.x; }
inline i64 IndexStep() { return i64{gridDim.x} * blockDim.x; }

inline u64 WarpSum(u64 value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
  return value;
}

// Its bounds leave an SM enough threads to keep the memory busy.
extern "C" __global__ void __launch_bounds__(256, 4)
    hone_sweep(const __grid_constant__ Sweep sweep, Findings* findings) {
  const Findings mine = SweepPart(sweep, FirstIndex(), IndexStep());
  if (sweep.kind == Sweep::kDigest) {
    const u64 low = WarpSum(mine.digest_low);
    const u64 high = WarpSum(mine.digest_high);
    if (threadIdx.x % 32 == 0) {
      atomicAdd(&findings->digest_low, low);
      atomicAdd(&findings->digest_high, high);
    }
  }
  if (mine.magnitudes > 0) atomicAdd(&findings->magnitudes, mine.magnitudes);
  if (mine.faults == 0) return;
  atomicAdd(&findings->faults, mine.faults);
  atomicAdd(&findings->unwritten, mine.unwritten);
  atomicMax(&findings->worst, mine.worst);
  atomicAdd(&findings->differences, mine.differences);
}

// Pushes everything else out of L2 by reading. Writing would leave dirty lines, and the next
// kernel would pay for their way to memory.
extern "C" __global__ void hone_flush(uint4* zeros, i64 count) {
  u32 seen = 0;
  for (i64 index = FirstIndex(); index < count; index += IndexStep()) {
    const uint4 value = zeros[index];
    seen |= value.x | value.y | value.z | value.w;
  }
  if (seen != 0) zeros->x = 0;  // Never happens, but keeps the reads.
}

// Spins for a while, and adds up the time for which another context had the GPU.
extern "C" __global__ void hone_watch(u64 nanoseconds, u64* lost) {
  constexpr u64 kSwitch = 100'000;  // Far above the timer's tick, and far below a time slice.
  const auto now = [] {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  const u64 start = now();
  u64 sum = 0;
  for (u64 last = start; last - start < nanoseconds;) {
    const u64 gap = now() - last;
    if (gap > kSwitch) sum += gap;
    last += gap;
  }
  *lost = sum;
}

// Holds the stream until the host has queued what follows, so that no launch time is in a sample.
// The limit is for tools that make every launch wait for its kernel.
extern "C" __global__ void hone_gate(const volatile int* open) {
  constexpr i64 kLimitCycles = 100'000'000;
  const i64 start = clock64();
  while (*open == 0 && clock64() - start < kLimitCycles) {
  }
}

}  // namespace hone::kernels
