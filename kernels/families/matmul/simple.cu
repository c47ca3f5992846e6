// A product with any strides, on any GPU.
//
// Constants: the types ELEMENT_A, ELEMENT_B and OUTPUT, and the fields of a FUSION.
#include "kernels/device/destination.h"
#include "kernels/device/simple_loop.cuh"
#include "kernels/families/matmul/shape.h"

namespace hone::matmul {

using Sum = Accumulator<ELEMENT_A>;
constexpr Fusion kFusion = {FUSION};

struct Operands : Shape {
  const ELEMENT_A* left;
  const ELEMENT_B* right;
  const Destination& destination;
  bool a_along_k = a.column < a.row;
  bool b_along_k = b.row < b.column;

  Sum A(i64 matrix, i64 i, i64 j) const { return Widen(left[a.At(matrix, i, j)]); }
  Sum B(i64 matrix, i64 i, i64 j) const { return Widen(right[b.At(matrix, i, j)]); }
  void Write(Sum sum, i64 matrix, i64 i, i64 j) const {
    destination.Write<OUTPUT>(kFusion, sum, matrix, i, j);
  }
};

extern "C" __global__ void __launch_bounds__(simple::kThreads)
    hone_matmul_simple(const ELEMENT_A* a, const ELEMENT_B* b, const Shape shape,
                       const Destination destination) {
  simple::RunMainLoop<Sum>(Operands{shape, a, b, destination});
}

}  // namespace hone::matmul
