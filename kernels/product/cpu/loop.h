#pragma once

#include "kernels/product/cpu/kernel.h"
#include "kernels/product/main_loops.h"

namespace hone::kernels::product {

// One of kCpuLoop's strategies, for a family whose own host function calls Multiply.
StatusOr<CpuCall> CpuCallOf(const Product& product, const v1::Environment& cpu,
                            const v1::Strategy& strategy);

}  // namespace hone::kernels::product
