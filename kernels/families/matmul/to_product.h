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

// What decides which strategies can serve a product, and how well, apart from its sizes: which way
// each matrix lies, whether it is shared by the batch, and whether its lines suit 16-byte
// transfers.
std::string FormOf(const product::Product& product);

}  // namespace hone::kernels::matmul
