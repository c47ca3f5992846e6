#pragma once

#include "kernels/product/job.h"

namespace hone::kernels::matmul {

// Flattens NumPy's broadcasting into one batch, and loops over the rest. Takes a problem that
// Describe returned.
product::Product ProductOf(const v1::Problem& problem);

// That product, transposed if the output's rows are then contiguous.
inline product::Job JobOf(const v1::Problem& problem) {
  return {"matmul", WithRowMajorOutput(ProductOf(problem))};
}

}  // namespace hone::kernels::matmul
