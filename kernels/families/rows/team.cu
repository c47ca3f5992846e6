// Every row operation. A team, from one thread to several blocks, gathers a row's statistic and
// then writes its result.
//
// Constants: the type ELEMENT; the FUNCTION; a TEAM's fields; the RANK of the rows' order; WEIGHT
// and BIAS, whether there are such; AFFINE_VECTORS, whether their vectors are aligned as x's are;
// STATISTICS, whether a norm gives those too; and RESIDUAL and TARGET, whether there are such.
#include "kernels/device/barrier.cuh"
#include "kernels/device/divisor.h"
#include "kernels/device/run.cuh"
#include "kernels/families/rows/statistic.h"
#include "kernels/families/rows/team.h"

namespace hone::kernels::rows {

constexpr Function kFunction = FUNCTION;
constexpr Team kTeam = {TEAM};
constexpr int kWarps = (kTeam.threads + 31) / 32;

using Value = Accumulator<ELEMENT>;
using Gathered = Statistic<Value>;
using Item = Run<ELEMENT, kTeam.vector>;
using End = Run<ELEMENT, 1>;
static_assert(sizeof(Gathered) <= kStatisticBytes);

template <int kLanes>
__forceinline__ void MergeLanes(Gathered& mine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    Gathered other{__shfl_xor_sync(~0u, mine.value, distance)};
    if (kFunction <= Function::kLayerNorm)
      other.spread = __shfl_xor_sync(~0u, mine.spread, distance);
    if (kFunction == Function::kLayerNorm) other.count = __shfl_xor_sync(~0u, mine.count, distance);
    if (GivesIndex(kFunction)) other.index = __shfl_xor_sync(~0u, mine.index, distance);
    mine.Merge(kFunction, other);
  }
}

// Gives every thread the statistic of its team's part of a block, or of the cluster.
__forceinline__ void MergeTeam(Gathered& mine, u32 part, u32 parts) {
  MergeLanes < kTeam.threads<32 ? kTeam.threads : 32>(mine);
  if constexpr (kTeam.meeting == Meeting::kCluster) {
    __shared__ Gathered board[kMostClusterBlocks * kWarps];
    AwaitClusterBarriers();  // Every block has started.
    if (Lane() < parts) *InBlock(Lane(), board + part * kWarps + threadIdx.x / 32) = mine;
    __syncwarp();
    SyncCluster();
    mine = Gathered::OfNothing(kFunction);
    for (u32 i = Lane(); i < parts * kWarps; i += 32) mine.Merge(kFunction, board[i]);
    MergeLanes<32>(mine);
  } else if constexpr (kWarps > 1) {
    constexpr int kLanes = kWarps <= 4 ? 4 : kWarps <= 8 ? 8 : 32;
    __shared__ Gathered board[kWarps];
    if (Lane() == 0) board[threadIdx.x / 32] = mine;
    __syncthreads();
    mine = Lane() % kLanes < kWarps ? board[Lane() % kLanes] : Gathered::OfNothing(kFunction);
    MergeLanes<kLanes>(mine);
  }
}

// One thread's share of a row: whole vectors, and in the row's first block the elements at its
// ends.
class Portion {
 public:
  __forceinline__ Portion(const Table& table, RowOrder::Offsets offsets, i64 columns, u32 part,
                          u32 parts)
      : table_(table),
        x_(static_cast<const ELEMENT*>(table.x.data) + offsets.x),
        y_(static_cast<ELEMENT*>(table.y.data) + offsets.y),
        residual_(static_cast<const ELEMENT*>(table.residual) + offsets.x),
        sum_(static_cast<ELEMENT*>(table.sum) + offsets.y),
        thread_(threadIdx.x % kTeam.threads),
        head_(kTeam.ragged
                  ? min(columns, i64(-reinterpret_cast<u64>(x_) % sizeof(Item) / sizeof(ELEMENT)))
                  : 0),
        vectors_(u64(columns - head_) / kTeam.vector),
        ends_(kTeam.ragged && part == 0 ? columns - vectors_ * kTeam.vector : 0),
        first_(i64{part} * kTeam.turn() + thread_),
        step_(i64{parts} * kTeam.turn()) {}

  __forceinline__ void Gather(Gathered& gathered) {
    const End end = thread_ < ends_ ? End::Load(x_ + ColumnOfEnd(thread_)) : End{};
    ForEachTurn([&](const auto& for_each) {
      Item residuals[kTeam.items];
      for_each([&](int i, i64 column) {
        items_[i] = Item::Load(x_ + column * StrideOf(table_.x));
        if (RESIDUAL) residuals[i] = Item::Load(residual_ + column * StrideOf(table_.x));
      });
      for_each([&](int i, i64 column) {
        if (RESIDUAL) items_[i] = Summed(items_[i], residuals[i], column);
        gathered.Add<kTeam.vector>(kFunction, items_[i].Widened().values, column);
      });
    });
#pragma unroll 1
    for (int i = thread_; i < ends_; i += kTeam.threads) {
      const i64 column = ColumnOfEnd(i);
      End one = i == thread_ ? end : End::Load(x_ + column);
      if (RESIDUAL) one = Summed(one, End::Load(residual_ + column), column);
      gathered.Add<1>(kFunction, one.Widened().values, column);
    }
  }

  __forceinline__ void Map(const Mapping<Value>& mapping) {
    const ELEMENT* const source = RESIDUAL ? sum_ : x_;
    const i64 stride = StrideOf(RESIDUAL ? table_.y : table_.x);
    ForEachTurn([&](const auto& for_each) {
      if (!kTeam.resident)
        for_each([&](int i, i64 column) { items_[i] = Item::Load(source + column * stride); });
      for_each([&](int i, i64 column) {
        items_[i].Forget();
        Mapped(mapping, items_[i], column).Store(y_ + column * StrideOf(table_.y));
      });
    });
#pragma unroll 1
    for (int i = thread_; i < ends_; i += kTeam.threads)
      Mapped(mapping, End::Load(source + ColumnOfEnd(i)), ColumnOfEnd(i))
          .Store(y_ + ColumnOfEnd(i));
  }

 private:
  static i64 StrideOf(const Line& line) { return kTeam.vector > 1 ? 1 : line.stride; }
  i64 ColumnOfEnd(int i) const { return i < head_ ? i : i + vectors_ * kTeam.vector; }

  // A turn gets a function that calls visit(item, column) for each of this thread's items in it.
  template <typename Turn>
  __forceinline__ void ForEachTurn(const Turn& turn) {
    i64 first = first_;
#pragma unroll 1
    do {
      const int left = max(min(vectors_ - first, i64{kTeam.turn()}), 0LL);
      turn([&](const auto& visit) {
#pragma unroll
        for (int i = 0; i < kTeam.items; ++i) {
          if (i * kTeam.threads < left)
            visit(i, head_ + (first + i * kTeam.threads) * kTeam.vector);
        }
      });
    } while (!kTeam.resident && (first += step_) < vectors_);
  }

  // It is stored, and rounded as it is there.
  template <int kCount>
  __forceinline__ Run<ELEMENT, kCount> Summed(const Run<ELEMENT, kCount>& x,
                                              const Run<ELEMENT, kCount>& residual,
                                              i64 column) const {
    auto wide = x.Widened();
    const auto other = residual.Widened();
#pragma unroll
    for (int i = 0; i < kCount; ++i) wide.values[i] += other.values[i];
    const auto sum = Run<ELEMENT, kCount>::Narrowed(wide);
    sum.Store(sum_ + column * StrideOf(table_.y));
    return sum;
  }

  template <int kCount>
  __forceinline__ Run<ELEMENT, kCount> Mapped(const Mapping<Value>& mapping,
                                              const Run<ELEMENT, kCount>& run, i64 column) const {
    const auto term = [&](const Line& line) {
      const ELEMENT* const first = &line.At<ELEMENT>(column);
      return (AFFINE_VECTORS ? Run<ELEMENT, kCount>::Load(first)
                             : Run<ELEMENT, kCount>::Gather(first, line.stride))
          .Widened();
    };
    auto wide = run.Widened();
    const auto weight = WEIGHT ? term(table_.weight) : wide;
    const auto bias = BIAS ? term(table_.bias) : wide;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      wide.values[i] = mapping(kFunction, wide.values[i]);
      if (WEIGHT) wide.values[i] *= weight.values[i];
      if (BIAS) wide.values[i] += bias.values[i];
    }
    if (const u64 place = mapping.target - column; TARGET && place < kCount) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (i == place) wide.values[i] = mapping.AtTarget(run.Widened().values[i], wide.values[i]);
      }
    }
    return Run<ELEMENT, kCount>::Narrowed(wide);
  }

  const Table& table_;
  const ELEMENT* x_;
  ELEMENT* y_;
  const ELEMENT* residual_;
  ELEMENT* sum_;
  int thread_;
  int head_;
  i64 vectors_;
  int ends_;
  i64 first_, step_;
  Item items_[kTeam.items];
};

// `parts` blocks share a row. With Meeting::kCollect, `left_parts` did in the kernel before.
extern "C" __global__ void __launch_bounds__(kTeam.block_threads())
    hone_rows_team(const __grid_constant__ Table table, const __grid_constant__ RowOrder order,
                   const Divisor parts, Gathered* workspace, u32 left_parts) {
  if constexpr (kTeam.meeting == Meeting::kCluster) AnnounceStart();
  constexpr bool kAlone = kTeam.meeting == Meeting::kNone;
  const u32 part = kAlone ? 0 : blockIdx.x % parts;
  const i64 row = kAlone ? i64{blockIdx.x} * kTeam.block_rows() + threadIdx.x / kTeam.threads
                         : blockIdx.x / parts;
  // A team with no row still joins its warp's shuffles.
  const bool exists = kTeam.block_rows() == 1 || row < table.rows;
  const bool leads = exists && threadIdx.x % kTeam.threads == 0;
  const RowOrder::Offsets offsets = order.Of(row, RANK);
  Portion portion(table, offsets, exists ? table.columns : 0, part, kAlone ? 1 : parts.value);
  Gathered gathered = Gathered::OfNothing(kFunction);
  AwaitPreviousKernel();

  if constexpr (kTeam.meeting == Meeting::kCollect) {
    for (u32 i = threadIdx.x; i < left_parts; i += kTeam.threads)
      gathered.Merge(kFunction, workspace[row * left_parts + i]);
  } else {
    portion.Gather(gathered);
  }
  MergeTeam(gathered, part, parts.value);

  if constexpr (kTeam.meeting == Meeting::kLeave) {
    if (leads) workspace[blockIdx.x] = gathered;
  } else if constexpr (IsMap(kFunction)) {
    Mapping<Value> mapping = gathered.MappingOf(kFunction, table);
    if (TARGET && exists) mapping.Aim(table, row, leads && part == 0);
    if (STATISTICS && leads && part == 0) mapping.WriteStatistics(table, row);
    portion.Map(mapping);
  } else if (leads && part == 0) {
    gathered.Write<ELEMENT>(kFunction, table, offsets.y);
  }
}

}  // namespace hone::kernels::rows
