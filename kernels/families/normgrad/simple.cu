// For rows of any length. A block is one team, reads each row twice, and keeps its totals in the
// workspace. It has the constants of team.cuh.
#include "kernels/families/normgrad/team.cuh"

namespace hone::kernels::normgrad {

extern "C" __global__ void __launch_bounds__(THREADS)
    hone_normgrad_simple(const __grid_constant__ Backward b, Value* workspace) {
  const auto at = [](const void* all, i64 index) {
    return Widen(static_cast<const ELEMENT*>(all)[index]);
  };
  const auto weight = [&](i64 c) { return TOTALS > 0 ? at(b.weight, c) : 1; };
  Value* const part = workspace + i64{blockIdx.x} * TOTALS * b.columns;
  AwaitPreviousKernel();

  u32 turn = 0;
  for (i64 r = blockIdx.x; r < b.rows; r += gridDim.x, ++turn) {
    const i64 start = r * b.columns;
    Row<Value> row = Row<Value>::Of(b, r, CENTRED);
    for (i64 c = threadIdx.x; c < b.columns; c += THREADS)
      row.Add(at(b.dy, start + c) * weight(c), row.Normal(at(b.x, start + c)));
    AddTeam(row, turn);
    row.Conclude(b.columns, CENTRED);
    for (i64 c = threadIdx.x; c < b.columns; c += THREADS) {
      const Value dy = at(b.dy, start + c);
      const Value normal = row.Normal(at(b.x, start + c));
      if (TOTALS > 0) part[c] = (turn > 0 ? part[c] : 0) + dy * normal;
      if (TOTALS > 1) part[b.columns + c] = (turn > 0 ? part[b.columns + c] : 0) + dy;
      Narrow(row.Gradient(dy * weight(c), normal), static_cast<ELEMENT*>(b.dx)[start + c]);
    }
  }
}

}  // namespace hone::kernels::normgrad
