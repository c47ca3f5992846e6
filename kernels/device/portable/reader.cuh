// Readers fill an operand's stages, one whole tile at a time, and advance along k.
#pragma once

#include "kernels/device/portable/geometry.h"
#include "kernels/device/tma.cuh"
#include "kernels/device/vector.cuh"

namespace hone::kernels::portable {

template <typename Reader>
concept FillsStages = requires(Reader reader, u32 stage, u32 lap) {
  typename Reader::Element;
  Reading(Reader::kReading);
  Major(Reader::kMajor);
  reader.Open(SharedAddress{});  // Takes ReaderBytes from there. A block barrier must follow.
  reader.Begin(stage);           // Returns the Job that fills the stage with the next tile.
  reader.Await(stage, lap);      // Waits for what cp.async's groups and a block barrier do not.
  reader.Release();              // Gives the memory up. A block barrier must follow.
};

// Some of an operand in global memory. Only its first `bytes` exist, which may be none or fewer.
struct Run {
  const char* address;
  int bytes;
};

// Closes a group of this thread's cp.async copies, and waits for all but the newest kPending.
template <int kPending>
void CommitAndAwaitCopies() {
  asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// The filling of one stage. Its calls must be unrolled, so that each task's number is a constant.
template <typename Reader>
class Job {
 public:
  Job(Reader& reader, u32 stage) : reader_(reader), stage_(stage) {}

  // Starts the next task, if there is one.
  __forceinline__ void Step() {
    if (next_ < kTasks) reader_.Start(stage_, next_++);
  }

  // Starts all that are left.
  __forceinline__ void Rest() {
#pragma unroll
    for (int i = 0; i < kTasks; ++i) Step();
  }

  // Does that too, and then all that the threads themselves must do for the stage.
  __forceinline__ void Finish() {
    Rest();
    reader_.Land(stage_);
  }

  static constexpr int kTasks = Reader::kReading.tasks();

 private:
  Reader& reader_;
  const u32 stage_;
  int next_ = 0;
};

// For Transfer::kPlain and kAsync. The stage holds Staged elements; see MatrixSource for a source.
template <typename Staged, Reading kHow, u32 kStages, typename Source>
class ThreadReader {
 public:
  using Element = Staged;
  static constexpr Reading kReading = kHow;
  static constexpr Major kMajor = Source::kMajor;

  explicit ThreadReader(const Source& source) : source_(source) {}

  // What lies beyond the matrix at every k is cleared once here, and never transferred.
  __forceinline__ void Open(SharedAddress memory) {
    memory_ = memory;
    bool reaches = true;
#pragma unroll
    for (u32 task = 0; task < kTasks; ++task) {
      places_[task] = PlaceOf(threadIdx.x, task);
      reaches &= source_.Reaches(places_[task].from);
    }
    if (__syncthreads_or(IsBusy() && !reaches)) Clear();
  }

  __forceinline__ void Clear() const {
#pragma unroll 1
    for (u32 at = 16 * threadIdx.x; at < ReaderBytes(kHow, kStages); at += 16 * 32 * kHow.warps)
      Shared<uint4>(memory_ + at) = {};
  }

  Job<ThreadReader> Begin(u32 stage) {
    // Being volatile, this keeps the compiler from precomputing after all.
    if constexpr (!kHow.precomputed) asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread_));
    return {*this, stage};
  }

  void Await(u32, u32) const {}
  void Release() const { CommitAndAwaitCopies<0>(); }

 private:
  friend Job<ThreadReader>;

  using Stored = typename Source::Stored;
  static constexpr u32 kTasks = kHow.tasks();
  static constexpr int kElements = kHow.vector_bytes / sizeof(Element);
  static constexpr int kStoredBytes = kElements * sizeof(Stored);
  static_assert(kHow.transfer == Transfer::kPlain || kSame<Stored, Element>,
                "cp.async only copies");
  static_assert(kHow.transfer != Transfer::kTma, "TMA has a reader of its own");
  static_assert(kHow.vector_bytes % sizeof(Element) == 0, "a transfer moves whole elements");

  struct Place {
    typename Source::Cursor from;
    u32 to;
  };

  static bool IsBusy() {
    return kHow.busy_warps() == kHow.warps || threadIdx.x < 32 * kHow.busy_warps();
  }

  Place PlaceOf(u32 thread, u32 task) const {
    const Spot spot = kHow.SpotOf(thread, task);
    return {source_.Locate(spot.line, spot.byte / sizeof(Element)),
            kHow.stage.Offset(spot.line, spot.byte)};
  }

  Place PlaceOf(u32 task) const {
    return kHow.precomputed ? places_[task] : PlaceOf(thread_, task);
  }
  bool Moves(const Place& place) const { return IsBusy() && source_.Reaches(place.from); }
  SharedAddress AddressOf(u32 stage, const Place& place) const {
    return memory_ + stage * kHow.stage.bytes() + place.to;
  }

  __forceinline__ void Start(u32 stage, u32 task) {
    const Place place = PlaceOf(task);
    const Run run = source_.At(place.from);
    if constexpr (kHow.transfer == Transfer::kPlain) {
      fetches_[task] = {run.address, Moves(place) ? run.bytes : 0};
    } else {
      // Only whole 16 bytes can pass L1 by. What is not read is filled with zeros.
      static constexpr char kCache[] = {'c', kStoredBytes == 16 ? 'g' : 'a', 0};
      const int bytes = Source::kGrain >= kStoredBytes ? (run.bytes > 0 ? kStoredBytes : 0)
                                                       : max(min(run.bytes, kStoredBytes), 0);
      asm volatile(
          "{ .reg .pred moves; setp.ne.u32 moves, %5, 0;"
          "  @moves cp.async.%0.shared.global.L2::128B [%1], [%2], %3, %4; }" ::"C"(kCache),
          "r"(AddressOf(stage, place)), "l"(run.address), "n"(kStoredBytes), "r"(bytes),
          "r"(u32{Moves(place)})
          : "memory");
    }
  }

  __forceinline__ void Land(u32 stage) {
#pragma unroll
    for (u32 task = 0; kHow.transfer == Transfer::kPlain && task < kTasks; ++task) {
      const Place place = PlaceOf(task);
      if (Moves(place)) Shared<Staging>(AddressOf(stage, place)) = Converted(fetches_[task].Take());
    }
    source_.Advance(kMajor == Major::kK ? kHow.stage.line_bytes / sizeof(Element)
                                        : kHow.stage.lines);
  }

  using Staging = Vector<kHow.vector_bytes>;

  static __forceinline__ Staging Converted(const Vector<kStoredBytes>& stored) {
    if constexpr (kSame<Stored, Element>) {
      return stored;
    } else {
      Staging staged;
#pragma unroll
      for (int i = 0; i < kElements; ++i) {
        Narrow(Widen(reinterpret_cast<const Stored*>(stored.words)[i]),
               reinterpret_cast<Element*>(staged.words)[i]);
      }
      return staged;
    }
  }

  Source source_;
  SharedAddress memory_;
  u32 thread_;
  Place places_[kTasks];
  Fetch<kStoredBytes, Source::kGrain> fetches_[kTasks];
};

// For Transfer::kTma. One thread does the job, and each task is a panel.
template <typename Staged, Reading kHow, u32 kStages, Major kLayout>
class TmaReader {
 public:
  using Element = Staged;
  static constexpr Reading kReading = kHow;
  static constexpr Major kMajor = kLayout;

  // The tile starts at `first` of m or n, and k is `depth` long.
  TmaReader(const MappedMatrix& matrix, int depth, int batch, int first)
      : map_(matrix.map), batch_(batch * matrix.batch_step), first_(first), depth_(depth) {}

  void Open(SharedAddress memory) {
    memory_ = memory;
    if (threadIdx.x < kStages) BarrierOf(threadIdx.x).Init(1);
    PublishBarriers(false);
  }

  Job<TmaReader> Begin(u32 stage) { return {*this, stage}; }
  void Await(u32 stage, u32 lap) const { BarrierOf(stage).Wait(lap); }

  // No copy is started beyond k, so none is left.
  void Release() const {
    __syncthreads();
    if (threadIdx.x < kStages)
      asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(BarrierOf(threadIdx.x).address)
                   : "memory");
  }

 private:
  friend Job<TmaReader>;

  static constexpr StageLayout kStage = kHow.stage;
  static_assert(kStage.swizzled, "TMA cannot pad a stage's lines");

  Barrier BarrierOf(u32 stage) const {
    return {memory_ + kStages * kStage.bytes() + stage * Barrier::kBytes};
  }

  __forceinline__ void Start(u32 stage, u32 task) const {
    if (Warp() != 0 || !ElectOne()) return;
    if (task == 0) BarrierOf(stage).ArriveExpecting(k_ < depth_ ? kStage.bytes() : 0);
    if (k_ >= depth_) return;
    const u32 byte = task * kStage.panel_bytes();
    const int along = byte / sizeof(Element) + (kMajor == Major::kK ? k_ : first_);
    map_.Load(memory_ + stage * kStage.bytes() + kStage.Offset(0, byte), BarrierOf(stage), along,
              kMajor == Major::kK ? first_ : k_, batch_);
  }

  void Land(u32) { k_ += kMajor == Major::kK ? kStage.line_bytes / sizeof(Element) : kStage.lines; }

  const TensorMap& map_;
  const int batch_, first_, depth_;
  int k_ = 0;
  SharedAddress memory_;
};

}  // namespace hone::kernels::portable
