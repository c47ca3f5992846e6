// Where a formula reads and writes, on the host and on the GPU.
#pragma once

#include "kernels/device/formula.h"
#include "kernels/device/matrix.h"

namespace hone::kernels {

// Each matrix is `rows` by `columns`. A kernel's parameter has room for only those that it uses.
template <int kMatrices>
struct DestinationWith {
  Matrix output;
  i64 rows;
  i64 columns;
  double alpha;
  double beta;
  // The terms, of which one may be `output` itself, and then the further outputs.
  Matrix more[kMatrices > 0 ? kMatrices : 1];  // NOLINT(modernize-avoid-c-arrays): as in Formula.

  const Matrix& OutputAt(int number, int term_count) const {
    return number == 0 ? output : more[term_count + number - 1];
  }
};

using Destination = DestinationWith<kMostTerms + kMostOutputs - 1>;

}  // namespace hone::kernels
