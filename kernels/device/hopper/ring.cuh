#pragma once

#include "kernels/device/barrier.cuh"
#include "kernels/device/hopper/geometry.h"

namespace hone::kernels::hopper {

// A place in the ring of stages. A stage is full once its bytes have landed, and empty once it has
// been read in every block that shares loads with this one: any of them may write to it next.
template <Geometry kShape>
struct Ring {
  u32 stages;
  u32 stage = 0;
  u32 lap = 0;  // Only its parity is kept.

  SharedAddress a() const { return SharedMemory() + stage * kShape.stage.bytes(); }
  SharedAddress b() const { return a() + kShape.stage.a_bytes; }
  SharedAddress scales() const { return b() + kShape.stage.b_bytes; }
  Barrier full() const { return BarrierAt(2 * stage); }
  Barrier empty() const { return BarrierAt(2 * stage + 1); }
  Barrier inbox(int warp) const { return BarrierAt(2 * stages + warp); }
  Barrier BarrierAt(u32 index) const {
    return {SharedMemory() + kShape.barrier_offset(stages) + index * Barrier::kBytes};
  }

  void Advance() {
    if (++stage < stages) return;
    stage = 0;
    lap ^= 1;
  }
  void Skip(u32 steps) {
    lap ^= (stage + steps) / stages % 2;
    stage = (stage + steps) % stages;
  }
};

}  // namespace hone::kernels::hopper
