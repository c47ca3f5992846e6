// The strategy "cublaslt": the library's suggestions, for matrices with contiguous rows or columns.
#pragma once

#include "hone/v1/verdict.pb.h"
#include "kernels/product/product.h"

namespace hone::kernels::matmul {

std::vector<v1::Strategy> CublasLtStrategies();

Status AddCublasLt(v1::Plan& plan, const product::Product& product, const v1::Environment& gpu,
                   const v1::Strategy& strategy);

}  // namespace hone::kernels::matmul
