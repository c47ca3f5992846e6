// The persistent, warp-specialised main loop for Hopper.
//
// One thread of the first warpgroup keeps a ring of stages full through the copy engine. The other
// warpgroups multiply each stage as it lands, and hand finished tiles to an epilogue. Two loaders
// fetch the operands. parts.cuh describes the scheduler and the epilogue.
#pragma once

#include "kernels/device/hopper/consumer.cuh"

namespace hone::kernels::hopper {

// From(sharing, first, step, batch) returns a function that starts copies of kBytes into a stage,
// for one step of k after another. `first` is the tile's first row of A, or first column of B.
template <typename Loader>
concept LoadsStages = requires(const Loader loader, const Sharing sharing, Barrier full) {
  typename Loader::Element;
  Major(Loader::kMajor);
  int(Loader::kBytes);
  loader.Prefetch();
  loader.From(sharing, 0, 0, 0)(SharedAddress{}, full);
};

template <Geometry kShape, typename LoaderA, typename LoaderB>
constexpr bool CheckParts() {
  static_assert(LoadsStages<LoaderA> && LoadsStages<LoaderB>,
                "a loader needs Element, kMajor, kBytes, Prefetch() and From()");
  static_assert(LoaderA::kBytes == kShape.stage.a_bytes && LoaderB::kBytes == kShape.stage.b_bytes,
                "a stage is full once all of its bytes have landed, so the loaders must fill it");
  static_assert(
      kShape.stage.a_bytes % kSwizzlePeriod == 0 && kShape.stage.b_bytes % kSwizzlePeriod == 0,
      "each operand's tile starts on a period of the swizzle");
  static_assert(kScaleBytesOf<LoaderA> + kScaleBytesOf<LoaderB> <= kShape.stage.scale_bytes &&
                    kShape.stage.scale_bytes % kSwizzlePeriod == 0,
                "a stage has room for the loaders' scales, in whole periods of the swizzle");
  static_assert((Unpacks<LoaderA> || kShape.stage.a_bytes >= kShape.tile_m * kSwizzleBytes) &&
                    kShape.stage.b_bytes >= kShape.tile_n * kSwizzleBytes,
                "wgmma reads a swizzled line for each row of A and each column of B");

  using A = typename LoaderA::Element;
  using B = typename LoaderB::Element;
  static_assert(kSame<A, B> || (kIsFp8<A> && kIsFp8<B>), "wgmma mixes only the two kinds of fp8");
  static_assert(sizeof(A) <= 2 || kSame<A, Tf32>, "wgmma takes f32 only as tf32, and no f64");
  static_assert(sizeof(A) == 2 || (LoaderA::kMajor == Major::kK && LoaderB::kMajor == Major::kK),
                "wgmma transposes only elements of 16 bits");

  static_assert(kShape.consumers == 1 || kShape.consumers == 2,
                "setmaxnreg shares the registers between a producer and at most two consumers");
  static_assert(!kShape.ping_pong || (kShape.consumers == 2 && kShape.split == Split::kNone),
                "in ping-pong, two consumers take whole tiles in turn");
  static_assert(
      kShape.strips() > 0 && kShape.strips() * kShape.tile_warps() * kStripHeight == kShape.tile_m,
      "each consumer has whole blocks of 64 rows");
  static_assert((kShape.strips() + (kIsFp8<A> ? 1 : 0)) * kShape.tile_n / 2 <= kMostAccumulators,
                "a thread's sums must fit in its registers, with a strip to spare for fp8");
  return true;
}

// Every warp calls this once, after PublishBarriers.
inline void AwaitStart(bool needs_cluster) {
  asm volatile("barrier.sync 0;" ::: "memory");
  if (needs_cluster) AwaitClusterBarriers();
  AwaitPreviousKernel();
}

// The hardware initialises one barrier at a time for a warp, so all but the producer's share the
// job.
template <Geometry kShape>
__forceinline__ void InitBarriers(const Schedule& work, int warp) {
  constexpr int kHelpers = kShape.threads() / 32 - 1;
  if (!ElectOne()) return;
  Ring<kShape> ring{static_cast<u32>(work.stages)};
#pragma unroll 1
  for (ring.stage = warp - 1; ring.stage < ring.stages; ring.stage += kHelpers) {
    ring.full().Init(kShape.stage.scale_bytes > 0 ? 1 + 32 : 1);
    ring.empty().Init(kShape.tile_warps() * work.sharers());
  }
  if (kShape.split == Split::kCluster && warp >= 4) ring.inbox(warp - 4).Init(1);
}

// The first warp's part. All that it can work out comes before it waits for anything, because the
// first load is what the whole kernel waits for.
template <Geometry kShape, typename Scheduler, typename LoaderA, typename LoaderB>
__forceinline__ void Produce(const Schedule& work, const Scheduler& scheduler, const LoaderA& a,
                             const LoaderB& b) {
  const ClusterPlace place(work);
  const Sharing a_sharing = place.SharingOfA(work);
  const Sharing b_sharing = place.SharingOfB(work);
  Pieces<kShape, Scheduler> pieces(work, scheduler, place);
  const Piece& piece = pieces.current();
  asm volatile("" ::"r"(piece.tile.row), "r"(piece.tile.column), "r"(piece.begin),
               "h"(a_sharing.blocks), "h"(b_sharing.blocks));
  AwaitStart(work.sharers() > 1);
  const bool elected = ElectOne();
  if (!elected && !SchedulesGroups<Scheduler>) return;

  Ring<kShape> ring{static_cast<u32>(work.stages)};
  for (bool more = pieces.any(); more; more = pieces.Next()) {
    if (!elected) continue;
    auto load_a = a.From(a_sharing, piece.tile.row, piece.begin, piece.tile.batch);
    auto load_b = b.From(b_sharing, piece.tile.column, piece.begin, piece.tile.batch);
#pragma unroll 1
    for (int k = piece.begin; k < piece.end; ++k, ring.Advance()) {
      ring.empty().Wait(ring.lap ^ 1);
      ring.full().ArriveExpecting(kShape.stage.a_bytes + kShape.stage.b_bytes);
      load_a(ring.a(), ring.full());
      load_b(ring.b(), ring.full());
    }
  }
  // The block must stay until the other blocks have stopped arriving at its barriers.
#pragma unroll 1
  for (int i = 0; elected && work.sharers() > 1 && i < work.stages; ++i, ring.Advance())
    ring.empty().Wait(ring.lap ^ 1);
}

// The second warp's part, if the operands have scales.
template <Geometry kShape, typename Scheduler, typename LoaderA, typename LoaderB>
__forceinline__ void ProduceScales(const Schedule& work, const Scheduler& scheduler,
                                   const LoaderA& a, const LoaderB& b) {
  const auto from = []<typename Loader>(const Loader& loader, int first, const Piece& piece) {
    if constexpr (kScaleBytesOf<Loader> > 0) {
      return loader.ScalesFrom(first, piece.begin, piece.tile.batch);
    } else {
      return [](SharedAddress) {};
    }
  };
  const ClusterPlace place(work);
  Pieces<kShape, Scheduler> pieces(work, scheduler, place);
  const Piece& piece = pieces.current();
  Ring<kShape> ring{static_cast<u32>(work.stages)};
  for (bool more = pieces.any(); more; more = pieces.Next()) {
    auto copy_a = from(a, piece.tile.row, piece);
    auto copy_b = from(b, piece.tile.column, piece);
#pragma unroll 1
    for (int k = piece.begin; k < piece.end; ++k, ring.Advance()) {
      ring.empty().Wait(ring.lap ^ 1);
      copy_a(ring.scales());
      copy_b(ring.scales() + kScaleBytesOf<LoaderA>);
      ring.full().ArriveAfterCopies();
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// The whole body of a kernel of kShape.threads() threads, with __launch_bounds__(threads, 1).
// Split::kStream needs a mailbox for each block.
template <Geometry kShape, typename LoaderA, typename LoaderB, typename Scheduler,
          typename Epilogue>
__forceinline__ void RunMainLoop(const Schedule& work, const LoaderA& a, const LoaderB& b,
                                 const Scheduler& scheduler, Epilogue&& epilogue, char* mailboxes) {
  static_assert(CheckParts<kShape, LoaderA, LoaderB>());
  static_assert(WritesStrips<Epilogue>, "StripWriterOf adapts an epilogue that finishes elements");
  Consumer<kShape, LoaderA, LoaderB>::Sums::Declare();
  const int warp = Warp();
  const bool clustered = work.cluster_blocks.value > 1;
  if (warp > 0) {
    InitBarriers<kShape>(work, warp);
  } else if (ElectOne()) {
    a.Prefetch();
    b.Prefetch();
    epilogue.Prefetch();
  }
  __syncwarp();
  PublishBarriers(clustered);

  // Three warpgroups start with 168 registers a thread; the producer gives most of its share away.
  if (warp < 4) {
    if constexpr (kShape.consumers > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == 0) return Produce<kShape>(work, scheduler, a, b);
    AwaitStart(clustered);
    if constexpr (kShape.stage.scale_bytes > 0) {
      if (warp == 1) ProduceScales<kShape>(work, scheduler, a, b);
    }
  } else {
    AwaitStart(clustered);
    if constexpr (kShape.consumers > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consumer<kShape, LoaderA, LoaderB>(work, warp - 4).Run(scheduler, epilogue, mailboxes);
  }
}

}  // namespace hone::kernels::hopper
