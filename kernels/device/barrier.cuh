#pragma once

#include "kernels/device/prelude.cuh"

namespace hone::kernels {

// The same place in the shared memory of any block of the cluster.
inline SharedAddress InBlock(int rank, SharedAddress address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

template <typename T>
T* InBlock(int rank, T* shared) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank));
  return shared;
}

// No block may write to another before that has called this, which AwaitClusterBarriers waits for.
inline void AnnounceStart() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// What __syncthreads is to a block.
inline void SyncCluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// An mbarrier in shared memory. A phase ends when all arrivals and all expected bytes have come.
struct Barrier {
  static constexpr int kBytes = 8;

  SharedAddress address;

  void Init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  // Arrives at the same barrier in any block of the cluster.
  void ArriveAt(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(InBlock(rank, address))
                 : "memory");
  }

  void ArriveExpecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Waits for the end of the phase that has this parity.
  void Wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred done;"
        "  again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "  @!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Makes initialised barriers visible to every thread that uses them, and to the copy engine.
// A block barrier must follow, and for the other blocks of a cluster AwaitClusterBarriers.
inline void PublishBarriers(bool to_cluster) {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  if (to_cluster) AnnounceStart();
}

inline void AwaitClusterBarriers() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

}  // namespace hone::kernels
