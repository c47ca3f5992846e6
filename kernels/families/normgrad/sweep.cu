// Reads each row once. A thread keeps to its columns, so their totals stay in its registers, and it
// loads the next row before it works on this one. Each block leaves its totals in the workspace.
//
// Constants: those of team.cuh; the elements of a VECTOR; and a thread's ITEMS, which cover a row.
#include "kernels/device/run.cuh"
#include "kernels/families/normgrad/team.cuh"

namespace hone::kernels::normgrad {

using Item = Run<ELEMENT, VECTOR>;
constexpr int kSpan = THREADS * VECTOR;  // The columns of one item of each thread.

__forceinline__ int ColumnOf(int item) { return item * kSpan + threadIdx.x % THREADS * VECTOR; }

// Beyond the last row or column it is zeros.
struct Share {
  __forceinline__ Share(const Backward& b, i64 r) {
    if (r >= b.rows) return;
    row = Row<Value>::Of(b, r, CENTRED);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      if (ColumnOf(i) >= b.columns) break;
      dy[i] = Item::Load(static_cast<const ELEMENT*>(b.dy) + r * b.columns + ColumnOf(i));
      x[i] = Item::Load(static_cast<const ELEMENT*>(b.x) + r * b.columns + ColumnOf(i));
    }
  }

  Row<Value> row;
  Item dy[ITEMS] = {};
  Item x[ITEMS] = {};
};

// The teams' sums are added in their order, so that every run rounds alike.
__forceinline__ void Leave(const Value (&sums)[ITEMS][VECTOR], Value* part, int columns) {
  __shared__ Value board[TEAMS * kSpan];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    __syncthreads();
#pragma unroll
    for (int e = 0; e < VECTOR; ++e) board[threadIdx.x * VECTOR + e] = sums[i][e];
    __syncthreads();
    for (int c = threadIdx.x; c < min(kSpan, columns - i * kSpan); c += TEAMS * THREADS) {
      Value total = 0;
      for (int team = 0; team < TEAMS; ++team) total += board[team * kSpan + c];
      part[i * kSpan + c] = total;
    }
  }
}

extern "C" __global__ void __launch_bounds__(TEAMS* THREADS)
    hone_normgrad_sweep(const __grid_constant__ Backward b, Value* workspace) {
  const int columns = b.columns;
  const i64 step = i64{gridDim.x} * TEAMS;
  const u32 team = threadIdx.x / THREADS;
  AwaitPreviousKernel();

  Item weight[ITEMS] = {};
#pragma unroll
  for (int i = 0; TOTALS > 0 && i < ITEMS; ++i) {
    if (ColumnOf(i) < columns)
      weight[i] = Item::Load(static_cast<const ELEMENT*>(b.weight) + ColumnOf(i));
  }
  Value dweight[ITEMS][VECTOR] = {};
  Value dbias[ITEMS][VECTOR] = {};

  i64 first = i64{blockIdx.x} * TEAMS;
  Share next(b, first + team);
#pragma unroll 1
  for (u32 turn = 0; first < b.rows; first += step, ++turn) {
    Share share = next;
    next = Share(b, first + step + team);
    Row<Value>& row = share.row;
    // Calls visit(e, dy, slope, normal) for each element of an item.
    const auto for_each = [&](int i, const auto& visit) {
      share.dy[i].Forget();
      share.x[i].Forget();
      weight[i].Forget();
      const auto dy = share.dy[i].Widened(), x = share.x[i].Widened(), w = weight[i].Widened();
#pragma unroll
      for (int e = 0; e < VECTOR; ++e)
        visit(e, dy.values[e], dy.values[e] * (TOTALS > 0 ? w.values[e] : 1),
              row.Normal(x.values[e]));
    };

#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      if (ColumnOf(i) >= columns) break;
      for_each(i, [&](int e, Value dy, Value slope, Value normal) {
        row.Add(slope, normal);
        dweight[i][e] += dy * normal;
        dbias[i][e] += dy;
      });
    }
    AddTeam(row, turn);
    row.Conclude(columns, CENTRED);

    ELEMENT* const dx = static_cast<ELEMENT*>(b.dx) + (first + team) * columns;
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      if (ColumnOf(i) >= columns || first + team >= b.rows) break;
      Item::Wide gradient;
      for_each(i, [&](int e, Value, Value slope, Value normal) {
        gradient.values[e] = row.Gradient(slope, normal);
      });
      Item::Narrowed(gradient).Store(dx + ColumnOf(i));
    }
  }

  Value* const part = workspace + i64{blockIdx.x} * TOTALS * columns;
  if (TOTALS > 0) Leave(dweight, part, columns);
  if (TOTALS > 1) Leave(dbias, part + columns, columns);
}

}  // namespace hone::kernels::normgrad
