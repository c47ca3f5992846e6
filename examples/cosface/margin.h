#pragma once

#include "kernels/device/matrix.h"

namespace hone::kernels::cosface {

// The epilogue. The CPU and the GPU run this same code.
struct Margin {
  Matrix output;
  i64 rows;
  i64 columns;
  const i64* labels;
  float scale;
  float margin;

  float operator()(float sum, i64 /*batch*/, i64 row, i64 column) const {
    return scale * (labels[row] == column ? sum - margin : sum);
  }
};

}  // namespace hone::kernels::cosface
