// The main loop for compute capability 8.0 and later. A block makes one tile, and all of its warps
// both load and multiply. Two readers (reader.cuh) fetch the operands. parts.cuh describes the
// scheduler and the epilogue.
#pragma once

#include "kernels/device/portable/multiplier.cuh"
#include "kernels/device/portable/reader.cuh"

namespace hone::kernels::portable {

template <Geometry kShape, typename ReaderA, typename ReaderB>
__forceinline__ auto NewMultiplier() {
  if constexpr (kSame<typename ReaderA::Element, float>) {
    return FmaMultiplier<ReaderA, ReaderB, kShape.warp_m(), kShape.warp_n()>();
  } else {
    return MmaMultiplier<ReaderA, ReaderB, kShape.warp_m(), kShape.warp_n()>();
  }
}

template <Geometry kShape, int kExtent, typename Reader>
constexpr bool CheckReader() {
  static_assert(FillsStages<Reader>,
                "a reader needs Element, kReading, kMajor, Open(), Begin(), Await() and Release()");
  constexpr StageLayout kStage = Reader::kReading.stage;
  constexpr u32 kLength = kStage.line_bytes / sizeof(typename Reader::Element);
  static_assert(Reader::kMajor == Major::kK ? kStage.lines == kExtent && kLength == kShape.tile_k
                                            : kStage.lines == kShape.tile_k && kLength == kExtent,
                "a reader's stage holds exactly one tile of its operand");
  static_assert(Reader::kReading.warps == kShape.warps(),
                "a reader shares its job among all warps");
  return true;
}

template <Geometry kShape, typename ReaderA, typename ReaderB>
constexpr bool CheckParts() {
  static_assert(CheckReader<kShape, kShape.tile_m, ReaderA>());
  static_assert(CheckReader<kShape, kShape.tile_n, ReaderB>());
  static_assert(kSame<typename ReaderA::Element, typename ReaderB::Element>,
                "the readers stage one type, and convert to it if they must");
  static_assert(kShape.stages >= 2, "one stage is multiplied while another fills");
  static_assert(kShape.warp_m() % kStripHeight == 0 && kShape.warp_n() % 16 == 0,
                "ldmatrix loads a warp's operands in squares of 16");
  return true;
}

// The corner, in elements, of this block's tile.
template <Geometry kShape, typename Scheduler>
__forceinline__ Tile TileOfBlock(const TileOrder& planned, const Scheduler& scheduler) {
  static_assert(SchedulesTiles<Scheduler>, "the scheduler needs Tile operator()(planned, index)");
  Tile tile = scheduler(planned, blockIdx.x);
  tile.row *= kShape.tile_m;
  tile.column *= kShape.tile_n;
  return tile;
}

// The whole body of a kernel of kShape.warps() warps.
template <Geometry kShape, typename ReaderA, typename ReaderB, typename Epilogue>
__forceinline__ void RunMainLoop(const Tile& tile, int k_tiles, ReaderA a, ReaderB b,
                                 Epilogue epilogue, int scratch_bytes) {
  static_assert(CheckParts<kShape, ReaderA, ReaderB>());
  static_assert(WritesStrips<Epilogue>, "StripWriterOf adapts an epilogue that finishes elements");
  auto multiplier = NewMultiplier<kShape, ReaderA, ReaderB>();
  using Multiplier = decltype(multiplier);
  constexpr int kSteps = kShape.tile_k / Multiplier::kStepDepth;
  static_assert(kSteps % 2 == 0, "the operands of two steps take turns in registers");

  const SharedAddress a_memory = SharedMemory();
  const SharedAddress b_memory = a_memory + ReaderBytes(ReaderA::kReading, kShape.stages);
  const u32 row = Warp() % kShape.warps_m * kShape.warp_m();
  const u32 column = Warp() / kShape.warps_m % kShape.warps_n * kShape.warp_n();
  u32 stage = 0;
  u32 lap = 0;
  const auto await = [&] {
    CommitAndAwaitCopies<kShape.stages - 2>();
    a.Await(stage, lap);
    b.Await(stage, lap);
    __syncthreads();
  };
  const auto load = [&](int step) {
    return Multiplier::Load({a_memory + stage * ReaderA::kReading.stage.bytes(), row},
                            {b_memory + stage * ReaderB::kReading.stage.bytes(), column}, step);
  };

  a.Open(a_memory);
  b.Open(b_memory);
  __syncthreads();
  AwaitPreviousKernel();
#pragma unroll 1
  for (u32 early = 0; early < kShape.stages - 1; ++early) {
    auto a_job = a.Begin(early);
    a_job.Rest();
    b.Begin(early).Finish();
    a_job.Finish();
    if (early + 2 < kShape.stages) CommitAndAwaitCopies<kShape.stages>();
  }
  await();

  // Each step's operands load while the step before multiplies, from one stage into the next too.
  typename Multiplier::Operands operands[2];
  operands[0] = load(0);
#pragma unroll 1
  for (int k = 0; k < k_tiles; ++k) {
    const u32 spent = stage == 0 ? kShape.stages - 1 : stage - 1;
    auto a_job = a.Begin(spent);
    auto b_job = b.Begin(spent);
    const auto work_on = [](auto& job) {
      if constexpr (kShape.interleaved) {
#pragma unroll
        for (int i = 0; i < (job.kTasks + kSteps - 2) / (kSteps - 1); ++i) job.Step();
      } else {
        job.Rest();
      }
    };
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (step == kSteps - 1) {
        a_job.Finish();
        b_job.Finish();
        stage = stage + 1 == kShape.stages ? 0 : stage + 1;
        lap ^= stage == 0;
        await();
      }
      operands[(step + 1) % 2] = load((step + 1) % kSteps);
      work_on(a_job);
      work_on(b_job);
      multiplier.Multiply(operands[step % 2]);
    }
  }

  a.Release();
  b.Release();
  __syncthreads();
  constexpr int kStrips = kShape.warp_m() / kStripHeight;
  const auto strip = [&](int i) {
    return Tile{tile.row + int(row) + i * kStripHeight, tile.column + int(column), tile.batch};
  };
#pragma unroll
  for (int i = 0; i < kStrips; ++i) epilogue.Expect(strip(i), kShape.warp_n());
#pragma unroll
  for (int i = 0; i < kStrips; ++i)
    epilogue.Write(multiplier.sums[i], strip(i), SharedMemory() + Warp() * scratch_bytes);
}

}  // namespace hone::kernels::portable
