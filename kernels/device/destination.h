// Where a formula reads and writes, on the host and on the GPU.
#pragma once

#include "kernels/device/divisor.h"
#include "kernels/device/formula.h"
#include "kernels/device/matrix.h"

namespace hone::kernels {

// Its rows come in runs, such as the pixels of each image. `jump` is how many elements further than
// its strides say each run lies from the one before.
struct JumpingMatrix {
  Matrix matrix;
  i64 jump;
};

// Each matrix is `rows` by `columns`. A kernel's parameter has room for only those that it uses.
template <int kMatrices>
struct DestinationWith {
  Matrix output;
  i64 rows;
  i64 columns;
  double alpha;
  double beta;
  Divisor run;  // The rows between jumps.
  // The terms, of which one may be `output` itself, and then the further outputs.
  JumpingMatrix more[kMatrices > 0 ? kMatrices : 1];  // NOLINT(modernize-avoid-c-arrays)

  template <typename Element>
  Element& At(int number, Spread spread, i64 batch, i64 row, i64 column) const {
    const auto& [matrix, jump] = more[number];
    const i64 step = spread.in_pairs ? 1 : matrix.strides.column;
    Element* const start = &matrix.template At<Element>(batch, spread.down ? row : 0, 0);
    return start[(spread.jumps ? static_cast<u32>(row) / run * jump : 0) +
                 (spread.across ? column * step : 0)];
  }
};

using Destination = DestinationWith<kMostTerms + kMostOutputs - 1>;

}  // namespace hone::kernels
