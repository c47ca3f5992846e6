// The warps of the Hopper main loop that multiply.
#pragma once

#include "kernels/device/hopper/partial_sums.cuh"
#include "kernels/device/hopper/ring.cuh"
#include "kernels/device/hopper/wgmma.cuh"
#include "kernels/device/strip.cuh"

namespace hone::kernels::hopper {

// The loaders of coded_loaders.cuh also have scales. For one of them, A goes through registers.
template <typename Loader>
constexpr int kScaleBytesOf = 0;
template <typename Loader>
  requires(Loader::kScaleBytes > 0)
constexpr int kScaleBytesOf<Loader> = Loader::kScaleBytes;

template <typename Loader>
concept Unpacks = requires { typename Loader::Strip; };

// What a thread multiplies the sums of one of fp8's stages by, in the strip that starts at `row`.
template <typename LoaderA, typename LoaderB, int kColumns>
struct StageScales {
  void Read(SharedAddress, u32) {}
  float operator[](int) const { return 1; }
};

template <typename LoaderA, typename LoaderB, int kColumns>
  requires(kScaleBytesOf<LoaderA> > 0)
struct StageScales<LoaderA, LoaderB, kColumns> {
  __forceinline__ void Read(SharedAddress scales, u32 row) {
#pragma unroll
    for (int i = 0; i < 2; ++i)
      rows[i] = LoaderA::ScaleOf(scales, row + (LoaderA::kSharing == 1 ? RowOfSum(2 * i) : 0));
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) {
      columns[ColumnOf(i)] = LoaderB::ScaleOf(scales + LoaderA::kScaleBytes,
                                              LoaderB::kSharing == 1 ? ColumnOfSum(i) : i / 4 * 8);
    }
  }

  float operator[](int i) const { return rows[i / 2 % 2] * columns[ColumnOf(i)]; }

  static constexpr int ColumnOf(int i) {
    return LoaderB::kSharing == 1 ? i / 4 * 2 + i % 2 : i / 4 * 8 / LoaderB::kSharing;
  }

  float rows[2];
  float columns[kColumns / 4];
};

template <Geometry kShape, typename LoaderA, typename LoaderB>
class Consumer {
  using A = typename LoaderA::Element;
  static constexpr int kStrips = kShape.strips();
  static constexpr int kAtOnce = kIsFp8<A> ? Fp8StripsAtOnce(kStrips, kShape.tile_n) : kStrips;

 public:
  using Sums = Accumulators<A, typename LoaderB::Element, kAtOnce, kShape.tile_n>;

  // `warp` counts the consumers' warps from zero.
  Consumer(const Schedule& work, int warp)
      : work_(work), place_(work), warp_(warp), ring_{static_cast<u32>(work.stages)} {}

  template <typename Scheduler, typename Epilogue>
  __forceinline__ void Run(const Scheduler& scheduler, Epilogue& epilogue, char* mailboxes) {
    const SharedAddress scratch =
        SharedMemory() + kShape.scratch_offset(work_.stages) + warp_ * kShape.scratch_bytes();
    Pieces<kShape, Scheduler> pieces(work_, scheduler, place_);
    const Piece& piece = pieces.current();
    for (bool more = pieces.any(); more; more = pieces.Next()) {
      if (!TakeTurn(piece)) continue;
      if constexpr (SchedulesGroups<Scheduler>) epilogue.EndAt(piece.edge);
#pragma unroll
      for (int i = 0; i < kStrips; ++i) epilogue.Expect(Strip(piece.tile, i), kShape.tile_n);
      Strips sums;
      Multiply(piece.end - piece.begin, sums);
      if (!Gather(sums[0], piece, mailboxes)) continue;
#pragma unroll
      for (int i = 0; i < kStrips; ++i) epilogue.Write(sums[i], Strip(piece.tile, i), scratch);
    }
    epilogue.Finish();
  }

 private:
  using Sum = typename Sums::Sum;
  using Strips = Sum[kStrips][kShape.tile_n / 2];

  int first_block() const { return kShape.ping_pong ? 0 : warp_ / 4 * kStrips; }

  // Where this warp's i-th strip starts in a tile.
  int RowOf(int i) const { return (first_block() + i) * kWgmmaRows + warp_ % 4 * kStripHeight; }

  __forceinline__ Tile Strip(const Tile& tile, int i) const {
    return {tile.row + RowOf(i), tile.column, tile.batch};
  }

  __forceinline__ void Start(int strip, bool add) const {
    Sums::template Multiply<LoaderA::kMajor, LoaderB::kMajor>(
        ring_.a() + (first_block() + strip) * kBoxBytes, ring_.b(), add);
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

  // Begins a stage's products. It returns when those of the stage before have ended.
  __forceinline__ void StartStage(bool add) const {
    Start(0, add);
    Sums::template Wait<1>();
  }

  // Each piece is unpacked while the one before multiplies.
  __forceinline__ void StartStage(bool add) const
    requires Unpacks<LoaderA>
  {
    typename LoaderA::Strip packed[kStrips];
#pragma unroll
    for (int i = 0; i < kStrips; ++i) packed[i] = {ring_.a(), ring_.scales(), u32(RowOf(i))};
#pragma unroll
    for (int piece = 0; piece < LoaderA::kPieces; ++piece) {
      u32 registers[kStrips][8];
#pragma unroll
      for (int i = 0; i < kStrips; ++i) packed[i].Unpack(piece, registers[i]);
      Sums::Multiply(registers, ring_.b() + piece / 2 * kShape.tile_n * kSwizzleBytes,
                     piece % 2 * 2, add || piece > 0);
      Sums::template Wait<1>();
    }
  }

  // One stage's products stay in flight while the next are issued, so a stage is released late.
  __forceinline__ void Multiply(int steps, Strips& sums) {
    Sums::Forget();
    Barrier in_flight{};
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring_.Advance()) {
      ring_.full().Wait(ring_.lap);
      StartStage(step > 0);
      if (step > 0) Release(in_flight);
      in_flight = ring_.empty();
    }
    PassTurn();
    Sums::template Wait<0>();
    Release(in_flight);
    Sums::Read(sums);
  }

  // For fp8 the tensor cores keep only about 14 bits of a sum, so each stage's are added up apart.
  __forceinline__ void Multiply(int steps, Strips& sums)
    requires kIsFp8<A>
  {
    constexpr int kCount = kShape.tile_n / 2;
    using Scales = StageScales<LoaderA, LoaderB, kShape.tile_n>;
#pragma unroll
    for (int i = 0; i < kStrips * kCount; ++i) sums[i / kCount][i % kCount] = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring_.Advance()) {
      ring_.full().Wait(ring_.lap);
#pragma unroll
      for (int first = 0; first < kStrips; first += kAtOnce) {
        Start(first, false);
        Scales scales[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) scales[i].Read(ring_.scales(), RowOf(first + i));
        Sums::template Wait<0>();
        if (first + kAtOnce == kStrips) Release(ring_.empty());
        typename Sums::Strips stage;
        Sums::Read(stage);
#pragma unroll
        for (int i = 0; i < kAtOnce * kCount; ++i) {
          sums[first + i / kCount][i % kCount] +=
              stage[i / kCount][i % kCount] * scales[i / kCount][i % kCount];
        }
      }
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

}  // namespace hone::kernels::hopper
