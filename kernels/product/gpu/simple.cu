// A product with any strides, on any GPU.
//
// Constants: those that job.h lists for the epilogue; whether the factors are CODED; and whether
// the product is GROUPED.
#include "kernels/device/coding.h"
#include "kernels/device/groups.cuh"
#include "kernels/device/parts.cuh"
#include "kernels/device/simple_loop.cuh"
#include EPILOGUE_FILE

namespace hone::kernels::product {

using Sum = Accumulator<ELEMENT_A>;

template <typename Element>
Sum ValueOf(const CodedMatrix& factor, i64 matrix, i64 line, i64 k) {
  if constexpr (CODED) return factor.Decode<Element>(matrix, line, k);
  return Widen(factor.values.At<Element>(matrix, line, k));
}

struct Operands {
  i64 batch, m, n, k;
  const CodedMatrix &a, &b;
  const EPILOGUE_PART& epilogue;
  bool a_along_k = a.values.strides.column < a.values.strides.row;
  bool b_along_k = b.values.strides.column < b.values.strides.row;

  Sum A(i64 matrix, i64 i, i64 j) const { return ValueOf<ELEMENT_A>(a, matrix, i, j); }
  Sum B(i64 matrix, i64 i, i64 j) const { return ValueOf<ELEMENT_B>(b, matrix, j, i); }
  void Write(Sum sum, i64 matrix, i64 i, i64 j) const {
    FinishElement<OUTPUT>(epilogue, sum, matrix, i, j);
  }
};

// Only a grouped product has groups and planned tiles.
extern "C" __global__ void __launch_bounds__(simple::kThreads)
    KERNEL(i64 batch, i64 depth, const __grid_constant__ CodedMatrix a,
           const __grid_constant__ CodedMatrix b, const __grid_constant__ EPILOGUE_PART epilogue,
           const __grid_constant__ Groups groups, const __grid_constant__ TileOrder planned) {
  Operands operands{batch, epilogue.rows, epilogue.columns, depth, a, b, epilogue};
  if constexpr (!GROUPED) {
    simple::RunMainLoop<Sum>(operands);
  } else if (GroupsTile at; GroupWalk<simple::kTile>(groups, planned).Find(blockIdx.x, at)) {
    operands.m = at.end;
    simple::MultiplyTile<Sum>(operands, at.group, at.first, at.across * simple::kTile);
  }
}

}  // namespace hone::kernels::product
