// The persistent, warp-specialised main loop for Hopper.
//
// One thread of the first warpgroup keeps a ring of stages full through the copy engine. The other
// warpgroups multiply each stage as it lands, and hand finished tiles to an epilogue. What the
// operands are, and what becomes of the sums, is up to three parts that the kernel supplies:
//
//   two loaders   kMajor, Prefetch(), Load(to, full, first, k_tile, batch); see TiledLoader
//   an epilogue   Prefetch(), Consume<Sums, kBlock>(rows, scratch), Finish(); see StoreEpilogue
#pragma once

#include "kernels/device/barrier.cuh"
#include "kernels/device/scheduler.cuh"
#include "kernels/device/wgmma.cuh"

namespace hone {

// A place in the ring of stages. A stage is full once its bytes have landed, and empty once every
// consumer warp of the cluster has read it: any block's producer may write to it next.
template <Geometry kShape>
struct Ring {
  SharedAddress base;
  int stages;
  int stage = 0;
  u32 lap = 0;  // Only its parity is kept.

  SharedAddress a() const { return base + kShape.scratch_bytes() + stage * kShape.stage_bytes(); }
  SharedAddress b() const { return a() + kShape.a_bytes(); }
  Barrier full() const {
    return {base + kShape.barrier_offset(stages) + 2 * stage * Barrier::kBytes};
  }
  Barrier empty() const { return {full().address + Barrier::kBytes}; }

  void Advance() {
    if (++stage < stages) return;
    stage = 0;
    lap ^= 1;
  }
};

template <Geometry kShape, typename LoaderA, typename LoaderB>
__forceinline__ void Produce(Ring<kShape> ring, const Schedule& work, const LoaderA& a,
                             const LoaderB& b) {
  ForEachTile<kShape>(work, [&](const Tile& tile) {
    for (int k = 0; k < work.k_tiles; ++k, ring.Advance()) {
      ring.empty().Wait(ring.lap ^ 1);
      ring.full().ArriveExpecting(kShape.stage_bytes());
      a.Load(ring.a(), ring.full(), tile.row, k, tile.batch);
      b.Load(ring.b(), ring.full(), tile.column, k, tile.batch);
    }
  });
  // The block must stay until the other blocks have stopped arriving at its barriers.
  if (work.cluster_blocks() > 1) {
    for (int i = 0; i < ring.stages; ++i, ring.Advance()) ring.empty().Wait(ring.lap ^ 1);
  }
}

// `warp` counts the consumers' warps from zero.
template <Geometry kShape, typename Sums, Major kMajorA, Major kMajorB, typename Epilogue>
__forceinline__ void Consume(Ring<kShape> ring, const Schedule& work, int warp,
                             Epilogue& epilogue) {
  const int first_block = warp / 4 * kShape.row_blocks();
  const SharedAddress scratch = ring.base + warp * 2 * kShape.store_bytes();
  const auto release = [&](Barrier empty) {
    if (Lane() < work.cluster_blocks()) empty.ArriveAt(Lane());
  };
  ForEachTile<kShape>(work, [&](const Tile& tile) {
    // One stage's products stay in flight while the next are issued, so a stage is released late.
    Barrier in_flight{};
    for (int k = 0; k < work.k_tiles; ++k, ring.Advance()) {
      ring.full().Wait(ring.lap);
      Sums::template Multiply<kMajorA, kMajorB>(ring.a() + first_block * kBoxBytes, ring.b(),
                                                k > 0);
      Sums::template Wait<1>();
      if (k > 0) release(in_flight);
      in_flight = ring.empty();
    }
    Sums::template Wait<0>();
    release(in_flight);

    Unroll<kShape.row_blocks()>([&](auto block) {
      const int row = tile.row + (first_block + block) * kWgmmaRows + warp % 4 * kWarpRows;
      epilogue.template Consume<Sums, decltype(block){}>({row, tile.column, tile.batch}, scratch);
    });
  });
  epilogue.Finish();
}

// The whole body of a kernel of kShape.threads() threads, with __launch_bounds__(threads, 1).
template <typename Element, Geometry kShape, typename LoaderA, typename LoaderB, typename Epilogue>
__forceinline__ void RunMainLoop(const Schedule& work, const LoaderA& a, const LoaderB& b,
                                 Epilogue epilogue) {
  using Sums = Accumulators<Element, kShape.row_blocks(), kShape.tile_n>;
  Sums::Declare();

  extern __shared__ __align__(kSwizzlePeriod) char shared[];
  const Ring<kShape> ring{.base = static_cast<SharedAddress>(__cvta_generic_to_shared(shared)),
                          .stages = work.stages};
  const int warp = Warp();
  if (warp == 0 && Lane() < ring.stages) {
    const Ring<kShape> mine{.base = ring.base, .stages = ring.stages, .stage = Lane()};
    mine.full().Init(1);
    mine.empty().Init(4 * kShape.consumers * work.cluster_blocks());
  } else if (warp == 1 && Lane() == 0) {
    a.Prefetch();
    b.Prefetch();
    epilogue.Prefetch();
  }
  PublishBarriers(work.cluster_blocks());

  // Three warpgroups start with 168 registers a thread; the producer gives most of its share away.
  if (warp < 4) {
    if constexpr (kShape.consumers > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == 0 && ElectOne()) Produce(ring, work, a, b);
  } else {
    if constexpr (kShape.consumers > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consume<kShape, Sums, LoaderA::kMajor, LoaderB::kMajor>(ring, work, warp - 4, epilogue);
  }
}

}  // namespace hone
