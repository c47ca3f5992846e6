// The tensor memory accelerator: copies of whole boxes, zero-filled or clipped at a tensor's edge.
#pragma once

#include "kernels/device/barrier.cuh"

namespace hone::kernels {

// Where a load for the block itself goes. On sm_120 one to the cluster is a call into the driver,
// which then holds gigabytes for the context's life. CUDA 12.6 knows only that form.
constexpr char kOwnBlock[] =
#if __CUDA_ARCH__ >= 1000
    "cta";
#else
    "cluster";
#endif

// A CUtensorMap of three dimensions. It must be a __grid_constant__ parameter.
struct alignas(64) TensorMap {
  u64 opaque[16];

  void Prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory"); }

  // Loads the box at (x, y, z), and counts its bytes on the barrier.
  void Load(SharedAddress to, Barrier barrier, int x, int y, int z) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::%6.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(to),
        "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z), "C"(kOwnBlock)
        : "memory");
  }

  // Does that at the same addresses in each of the cluster's blocks whose bit is set.
  void Multicast(u16 blocks, SharedAddress to, Barrier barrier, int x, int y, int z) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(to),
        "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z), "h"(blocks)
        : "memory");
  }

  // Stores a box, as one group for WaitForStores. A row's last 16 bytes are written whole.
  void Store(SharedAddress from, int x, int y, int z) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];"
        "cp.async.bulk.commit_group;" ::"l"(this),
        "r"(from), "r"(x), "r"(y), "r"(z)
        : "memory");
  }
};

// A matrix, or a batch of them, for the copy engine.
struct MappedMatrix {
  const TensorMap& map;
  int batch_step;  // 0 if one matrix serves the whole batch, else 1.
};

// Waits until all but the newest kPending of this thread's stores have left shared memory.
template <int kPending>
void WaitForStores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

// Lets the copy engine see what this thread has written to shared memory.
inline void FenceSharedWrites() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace hone::kernels
