// Counts how often each byte occurs.
#include <cstdint>

constexpr int kBins = 256;

__global__ void direct(uint32_t* bins, const uint8_t* data, int64_t n) {
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&bins[data[i]], 1);
}

// A block counts in shared memory first. Its warps take turns among several copies of the bins.
__global__ void privatised(uint32_t* bins, const uint8_t* data, int64_t n) {
  extern __shared__ uint32_t copies[];
  for (int i = threadIdx.x; i < COPIES * kBins; i += blockDim.x) copies[i] = 0;
  __syncthreads();
  uint32_t* const mine = copies + threadIdx.x / warpSize % COPIES * kBins;
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&mine[data[i]], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < COPIES * kBins; i += blockDim.x) {
    if (copies[i] != 0) atomicAdd(&bins[i % kBins], copies[i]);
  }
}
