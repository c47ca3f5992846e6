// The CPU's sums straight from the tensors. They leave out the terms that fall on padding or
// between strides: as products with zero, those would turn a weight's infinity into a NaN.
#pragma once

#include "kernels/families/conv/window.h"
#include "kernels/product/cpu/finish.h"

namespace hone::kernels::conv {

struct DirectCall {
  Window window;
  int dtype;
  const void* first;  // The two tensors that the pass reads.
  const void* second;
};

// Writes the gradient of x or of w.
void WriteGradient(const DirectCall& call, Pass pass, void* gradient, bool parallel);

// For the forward pass, after a product of windows whose padding was zeros. `row` of the block is
// the output `pixel` of one group. Makes anew those of its sums that are NaN.
void MendPaddedPixel(const DirectCall& call, const Point& pixel, i64 group,
                     const product::SumBlock& block, i64 row);

}  // namespace hone::kernels::conv
