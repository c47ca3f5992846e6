// A product with any strides, on any GPU.
//
// Constants: those that job.h lists for the epilogue.
#include "kernels/device/parts.cuh"
#include "kernels/device/simple_loop.cuh"
#include "kernels/product/shape.h"
#include EPILOGUE_FILE

namespace hone::kernels::product {

using Sum = Accumulator<ELEMENT_A>;

struct Operands : Shape {
  const ELEMENT_A* left;
  const ELEMENT_B* right;
  const EPILOGUE_PART& epilogue;
  bool a_along_k = a.column < a.row;
  bool b_along_k = b.row < b.column;

  Sum A(i64 matrix, i64 i, i64 j) const { return Widen(left[a.At(matrix, i, j)]); }
  Sum B(i64 matrix, i64 i, i64 j) const { return Widen(right[b.At(matrix, i, j)]); }
  void Write(Sum sum, i64 matrix, i64 i, i64 j) const {
    FinishElement<OUTPUT>(epilogue, sum, matrix, i, j);
  }
};

extern "C" __global__ void __launch_bounds__(simple::kThreads)
    KERNEL(const ELEMENT_A* a, const ELEMENT_B* b, const Shape shape,
           const EPILOGUE_PART epilogue) {
  simple::RunMainLoop<Sum>(Operands{shape, a, b, epilogue});
}

}  // namespace hone::kernels::product
