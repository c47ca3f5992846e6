#pragma once

#include "kernels/product/job.h"

namespace hone::kernels::product {

// The last resort, for any GPU, type and strides.
Status AddSimple(v1::Plan& plan, const Job& job);

}  // namespace hone::kernels::product
