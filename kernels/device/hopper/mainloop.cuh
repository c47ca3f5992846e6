// The persistent, warp-specialised main loop for Hopper.
//
// One thread of the first warpgroup keeps a ring of stages full through the copy engine. The other
// warpgroups multiply each stage as it lands, and hand finished tiles to an epilogue. Two loaders
// fetch the operands. parts.cuh describes the scheduler and the epilogue.
#pragma once

#include "kernels/device/hopper/partial_sums.cuh"
#include "kernels/device/hopper/wgmma.cuh"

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
  static_assert(kShape.stage.a_bytes >= kShape.tile_m * kSwizzleBytes &&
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
  static_assert(kShape.strips() * kShape.tile_n / 2 * (kIsFp8<A> ? 2 : 1) <= kMostAccumulators,
                "a thread's sums must fit in its registers, and twice over for fp8");
  return true;
}

// A place in the ring of stages. A stage is full once its bytes have landed, and empty once it has
// been read in every block that shares loads with this one: any of them may write to it next.
template <Geometry kShape>
struct Ring {
  u32 stages;
  u32 stage = 0;
  u32 lap = 0;  // Only its parity is kept.

  SharedAddress a() const { return SharedMemory() + stage * kShape.stage.bytes(); }
  SharedAddress b() const { return a() + kShape.stage.a_bytes; }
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
    ring.full().Init(1);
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
  if (!ElectOne()) return;

  Ring<kShape> ring{static_cast<u32>(work.stages)};
  do {
    auto load_a = a.From(a_sharing, piece.tile.row, piece.begin, piece.tile.batch);
    auto load_b = b.From(b_sharing, piece.tile.column, piece.begin, piece.tile.batch);
#pragma unroll 1
    for (int k = piece.begin; k < piece.end; ++k, ring.Advance()) {
      ring.empty().Wait(ring.lap ^ 1);
      ring.full().ArriveExpecting(kShape.stage.bytes());
      load_a(ring.a(), ring.full());
      load_b(ring.b(), ring.full());
    }
  } while (pieces.Next());
  // The block must stay until the other blocks have stopped arriving at its barriers.
#pragma unroll 1
  for (int i = 0; work.sharers() > 1 && i < work.stages; ++i, ring.Advance())
    ring.empty().Wait(ring.lap ^ 1);
}

// One warp of the warpgroups that multiply.
template <Geometry kShape, typename LoaderA, typename LoaderB>
class Consumer {
 public:
  using Sums = Accumulators<typename LoaderA::Element, typename LoaderB::Element, kShape.strips(),
                            kShape.tile_n>;

  // `warp` counts the consumers' warps from zero.
  Consumer(const Schedule& work, int warp)
      : work_(work), place_(work), warp_(warp), ring_{static_cast<u32>(work.stages)} {}

  template <typename Scheduler, typename Epilogue>
  __forceinline__ void Run(const Scheduler& scheduler, Epilogue& epilogue, char* mailboxes) {
    const SharedAddress scratch =
        SharedMemory() + kShape.scratch_offset(work_.stages) + warp_ * kShape.scratch_bytes();
    Pieces<kShape, Scheduler> pieces(work_, scheduler, place_);
    const Piece& piece = pieces.current();
    do {
      if (!TakeTurn(piece)) continue;
#pragma unroll
      for (int i = 0; i < kShape.strips(); ++i)
        epilogue.Expect(Strip(piece.tile, i), kShape.tile_n);
      typename Sums::Strips sums;
      Multiply(piece.end - piece.begin, sums);
      if (!Gather(sums[0], piece, mailboxes)) continue;
#pragma unroll
      for (int i = 0; i < kShape.strips(); ++i)
        epilogue.Write(sums[i], Strip(piece.tile, i), scratch);
    } while (pieces.Next());
    epilogue.Finish();
  }

 private:
  using Sum = typename Sums::Sum;

  int first_block() const { return kShape.ping_pong ? 0 : warp_ / 4 * kShape.strips(); }

  // The corner of this warp's i-th.
  __forceinline__ Tile Strip(const Tile& tile, int i) const {
    const int row = (first_block() + i) * kWgmmaRows + warp_ % 4 * kStripHeight;
    return {tile.row + row, tile.column, tile.batch};
  }

  __forceinline__ void Start(bool add) const {
    ring_.full().Wait(ring_.lap);
    Sums::template Multiply<LoaderA::kMajor, LoaderB::kMajor>(ring_.a() + first_block() * kBoxBytes,
                                                              ring_.b(), add);
  }

  __forceinline__ void Release(Barrier empty) const {
    if (Lane() < work_.sharers()) empty.ArriveAt(place_.k * work_.sharers() + Lane());
  }

  // In ping-pong, passes over the other warpgroup's piece, or waits until its multiplies are
  // issued.
  __forceinline__ bool TakeTurn(const Piece& piece) {
    if constexpr (kShape.ping_pong) {
      if (turn_++ % 2 != warp_ / 4) {
        ring_.Skip(piece.end - piece.begin);
        return false;
      }
      if (turn_ > 1) asm volatile("bar.sync %0, 256;" ::"r"(1 + warp_ / 4) : "memory");
    }
    return true;
  }

  __forceinline__ void PassTurn() const {
    if constexpr (kShape.ping_pong)
      asm volatile("bar.arrive %0, 256;" ::"r"(2 - warp_ / 4) : "memory");
  }

  // One stage's products stay in flight while the next are issued, so a stage is released late.
  __forceinline__ void Multiply(int steps, typename Sums::Strips& sums) {
    Sums::Forget();
    Barrier in_flight{};
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring_.Advance()) {
      Start(step > 0);
      Sums::template Wait<1>();
      if (step > 0) Release(in_flight);
      in_flight = ring_.empty();
    }
    PassTurn();
    Sums::template Wait<0>();
    Release(in_flight);
    Sums::Read(sums);
  }

  // For fp8 the tensor cores keep only about 14 bits of a sum, so each stage's are added up apart.
  __forceinline__ void Multiply(int steps, typename Sums::Strips& sums)
    requires kIsFp8<typename LoaderA::Element>
  {
    constexpr int kCount = sizeof sums / sizeof(Sum);
#pragma unroll
    for (int i = 0; i < kCount; ++i) (&sums[0][0])[i] = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring_.Advance()) {
      Start(false);
      Sums::template Wait<0>();
      Release(ring_.empty());
      typename Sums::Strips stage;
      Sums::Read(stage);
#pragma unroll
      for (int i = 0; i < kCount; ++i) (&sums[0][0])[i] += (&stage[0][0])[i];
    }
    PassTurn();
  }

  __forceinline__ bool Gather(Sum* sums, const Piece& piece, char* mailboxes) const {
    if constexpr (kShape.split == Split::kCluster) {
      return GatherInCluster<kShape>(sums, work_, place_, warp_, ring_.inbox(warp_));
    } else if constexpr (kShape.split == Split::kStream) {
      return GatherInWorkspace<kShape>(sums, work_, place_, warp_, piece, mailboxes);
    } else {
      return true;
    }
  }

  const Schedule& work_;
  const ClusterPlace place_;
  const int warp_;
  Ring<kShape> ring_;
  int turn_ = 0;
};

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
  } else {
    AwaitStart(clustered);
    if constexpr (kShape.consumers > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consumer<kShape, LoaderA, LoaderB>(work, warp - 4).Run(scheduler, epilogue, mailboxes);
  }
}

}  // namespace hone::kernels::hopper
